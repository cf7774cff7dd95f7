package main

import (
	"fmt"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/mediatest"
)

// imageSteps sets a step with fifty images in the history against one with as many bytes
// of text, which has only to be sent too, and an attachment against a prompt with none.
func imageSteps(l *lab) ([]finding, error) {
	count, steps := l.size(50, 2), l.size(20, 2)
	// The scripted model counts base64 as text.
	r, err := l.serveReins("context_window = 100000000")
	if err != nil {
		return nil, err
	}
	defer r.stop()
	var images, texts []*reinsv1.Attachment
	for i := range count {
		data := mediatest.Noise(300, 300, byte(i))
		images = append(images, &reinsv1.Attachment{Data: data})
		texts = append(texts, &reinsv1.Attachment{Data: fmt.Appendf(nil, "%x", data[:len(data)*2/3])})
	}
	screenshot := []*reinsv1.Attachment{{Data: mediatest.Screenshot(1280, 720, 1)}}
	retina := []*reinsv1.Attachment{{Data: mediatest.Screenshot(2880, 1800, 1)}}

	var first, step []float64
	for _, files := range [][]*reinsv1.Attachment{nil, nil, screenshot, retina, images, texts} {
		t, err := l.newTask(r, &job{steps: steps})
		if err != nil {
			return nil, err
		}
		start := time.Now()
		if _, err := r.run(&reinsv1.RunRequest{SessionId: t.session, Prompt: t.prompt(), Attachments: files}, reinsv1.Outcome_OUTCOME_COMPLETED); err != nil {
			return nil, err
		}
		took, err := t.firstRequest(start)
		if err != nil {
			return nil, err
		}
		gaps, _ := t.gaps()
		first, step = append(first, took), append(step, median(gaps))
	}
	return []finding{
		{fmt.Sprintf("Shell step after %d images of 270 KB", count), "ms", step[4], "as many bytes of text", step[5], atMost(1.2)},
		{"First request with a 1280x720 screenshot", "ms", first[2], "none", first[1], target{}},
		{"First request with a 2880x1800 screenshot", "ms", first[3], "none", first[1], target{}},
		{fmt.Sprintf("First request with %d images of 270 KB", count), "ms", first[4], "as many bytes of text", first[5], target{}},
	}, nil
}
