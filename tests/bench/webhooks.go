package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// webhookTo returns the settings of a webhook.
func (l *lab) webhookTo(url string) (string, error) {
	keys, err := l.folder(map[string]string{"secret": "whsec_ZHVtbXkta2V5LWZvci10aGUtYmVuY2g="})
	return fmt.Sprintf("[webhooks.bot]\nurl = %q\nsecret_file = %q\n", url, keys+"/secret"), err
}

// webhooks times a turn of one reply beside a receiver that works and one that is down,
// and then how fast the second catches up.
func webhooks(l *lab) ([]finding, error) {
	var up atomic.Bool
	var caughtUp atomic.Int64
	arrived := make(chan time.Time, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/works":
			arrived <- time.Now()
		case up.Load():
			caughtUp.Add(1)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer receiver.Close()
	kinds, servers := []string{"none", "works", "down"}, map[string]*reins{}
	for _, kind := range kinds {
		var settings string
		var err error
		if kind != "none" {
			settings, err = l.webhookTo(receiver.URL + "/" + kind)
		}
		if err == nil {
			servers[kind], err = l.serveReins(settings)
		}
		if err != nil {
			return nil, err
		}
	}
	workspace, err := l.workspace()
	if err != nil {
		return nil, err
	}

	turns, took := l.size(500, 3), map[string][]float64{}
	for range turns {
		for _, kind := range kinds {
			session, err := servers[kind].open(workspace)
			began := time.Now()
			if err == nil {
				err = servers[kind].turn(session, l.model.add(&job{}).prompt())
			}
			if err != nil {
				return nil, err
			}
			if took[kind] = append(took[kind], ms(time.Since(began))); kind == "works" {
				select {
				case at := <-arrived:
					took["told"] = append(took["told"], ms(at.Sub(began)))
				case <-l.ctx.Done():
					return nil, l.ctx.Err()
				}
			}
		}
	}

	// A restart ends the back-off.
	servers["down"].stop()
	up.Store(true)
	began := time.Now()
	if err := servers["down"].start(); err != nil {
		return nil, err
	}
	for caughtUp.Load() < int64(turns) && l.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	each, alone := ms(time.Since(began))/float64(turns), median(took["none"])
	return []finding{
		{"A turn with a webhook", "ms", median(took["works"]), "with none", alone, atMost(1.1)},
		{"A turn with a webhook whose receiver is down", "ms", median(took["down"]), "with none", alone, atMost(1.1)},
		{"From a prompt to its turn's webhook", "ms", median(took["told"]), "the turn alone", alone, atMost(2)},
		{"An event of a backlog, the server's start included", "ms", each, "a turn", alone, atMost(0.5)},
	}, l.ctx.Err()
}
