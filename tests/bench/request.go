package main

import "errors"

// requestSize measures what every conversation pays for before its first word: the prompt and the tools.
func requestSize(l *lab) ([]finding, error) {
	found, err := l.onServers(func(s server) (float64, error) {
		t, err := l.newTask(s, &job{keep: true})
		if err == nil {
			err = t.run()
		}
		if record := t.record(); len(record) > 0 {
			return float64(len(record[0].body)), err
		}
		return 0, errors.Join(err, errors.New("the model got no request"))
	})
	return []finding{found.versus(codexServer, "Size of the first request", "bytes", atMost(0.5))}, err
}
