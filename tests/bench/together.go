package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// batch times a reply of eight commands that only wait, against the wait itself.
func batch(l *lab) ([]finding, error) {
	const wait = 250 * time.Millisecond
	r, err := l.serveReins("")
	if err != nil {
		return nil, err
	}
	commands := slices.Repeat([]call{shell(fmt.Sprint("sleep ", wait.Seconds()))}, 8)
	t, err := l.newTask(r, &job{steps: l.size(5, 1), calls: func(int) []call { return commands }})
	if err != nil {
		return nil, err
	}
	err = r.turn(t.session, t.prompt())
	steps, _ := t.gaps()
	return []finding{{"One reply with 8 commands that wait 250 ms", "ms", median(steps), "one wait", ms(wait), atMost(1.1)}}, err
}

// crews times four read-only crews against one, with a model that makes each wait.
func crews(l *lab) ([]finding, error) {
	r, err := l.serveReins("[orchestration]")
	if err != nil {
		return nil, err
	}
	took := map[int]float64{}
	for _, count := range []int{1, 4} {
		crew := l.model.add(&job{before: func(int, *http.Request) { l.sleep(time.Duration(l.size(500, 10)) * time.Millisecond) }})
		calls := slices.Repeat([]call{{"crew", map[string]string{"prompt": crew.prompt(), "read_only": "true"}}}, count)
		t, err := l.newTask(r, &job{steps: 1, calls: func(int) []call { return calls }})
		if err == nil {
			err = r.turn(t.session, t.prompt())
		}
		// The parent's second request quotes the crews' prompt, and so is the last of their job.
		asked := crew.record()
		if err != nil || len(asked) != count+1 {
			return nil, fmt.Errorf("%d crews and their parent made %d requests: %w", count, len(asked), err)
		}
		took[count] = ms(asked[count].arrived.Sub(t.record()[0].replied))
	}
	return []finding{{"Four read-only crews whose model takes 500 ms", "ms", took[4], "one crew", took[1], atMost(1.1)}}, nil
}
