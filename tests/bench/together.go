package main

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// batch times a new session's first reply, of eight commands that only wait, and takes the wait off.
func batch(l *lab) ([]finding, error) {
	const wait = 250 * time.Millisecond
	var commands []call
	for i := range 8 {
		commands = append(commands, shell(fmt.Sprintf("sleep %v; echo waited-$((100 + %d))", wait.Seconds(), i)))
	}
	over, err := l.on(func(a agent, _ contender) (float64, error) {
		var times []float64
		for range l.size(5, 1) {
			t, err := l.newTask(a, &job{steps: 1, keep: true, calls: func(int) []call { return commands }})
			if err == nil {
				err = a.turn(t.session, t.prompt())
			}
			if err != nil {
				return 0, err
			}
			for i := range commands {
				if !bytes.Contains(t.record()[1].body, fmt.Append(nil, "waited-", 100+i)) {
					return 0, fmt.Errorf("the model did not get the output of command %d", i+1)
				}
			}
			steps, _ := t.gaps()
			times = append(times, steps[0]-ms(wait))
		}
		return median(times), nil
	}, reinsOnChat, grokBuild, reinsOnResponses, codexServer)
	const measure = "One reply with 8 commands that wait 250 ms, less the wait"
	return []finding{over.versus(grokBuild, measure, "ms", atMost(0.5)), over.versus(codexServer, measure, "ms", target{})}, err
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
