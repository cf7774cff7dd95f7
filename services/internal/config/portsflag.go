package config

import (
	"errors"
	"strconv"
	"strings"
)

// ParsePort reads a TCP port that a human has typed.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

// AllowPort takes one value of --allow-port.
func (o *Options) AllowPort(text string) error {
	port, err := ParsePort(text)
	o.AllowPorts = append(o.AllowPorts, port)
	return err
}
