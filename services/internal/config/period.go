package config

import "time"

// Period is the span after which a tenant's tokens and cost count from zero again.
type Period string

// The periods. Days and months are those of UTC.
const (
	Total   Period = ""
	Daily   Period = "daily"
	Monthly Period = "monthly"
)

// Around returns the period that holds a time. For Total both ends are zero.
func (p Period) Around(at time.Time) (start, end time.Time) {
	year, month, day := at.UTC().Date()
	switch p {
	case Daily:
		start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		end = start.AddDate(0, 0, 1)
	case Monthly:
		start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		end = start.AddDate(0, 1, 0)
	}
	return start, end
}

func (p *Period) resolve(s section, shared Period) {
	inherit(s, "period", p, shared)
	switch *p {
	case "day":
		*p = Daily
	case "month":
		*p = Monthly
	}
	if oneOf(s, "period", p, "total", Daily, Monthly); *p == "total" {
		*p = Total
	}
}
