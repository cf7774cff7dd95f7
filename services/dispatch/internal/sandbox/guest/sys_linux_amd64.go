package guest

const (
	sysSetns   = 308
	sysSeccomp = 317
)
