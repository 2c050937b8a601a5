package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

func TestLargeAnswersTakeTurnsAndSmallOnesDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, begun := newRenderQueue(), time.Now()
		const large = 2 * maxSmallRenders
		done := make(chan struct{})
		for range large {
			go func() {
				_, _ = q.run(context.Background(), func(share props.Share) ([]byte, error) {
					if share == props.Whole {
						time.Sleep(time.Second)
					}
					return nil, props.ErrTooLarge
				})
				done <- struct{}{}
			}()
		}
		synctest.Wait()
		_, err := q.run(t.Context(), func(props.Share) ([]byte, error) { return nil, nil })
		if err != nil || time.Since(begun) != 0 {
			t.Errorf("a small answer took %v: %v", time.Since(begun), err)
		}
		for range large {
			<-done
		}
		if took := time.Since(begun); took != large*time.Second {
			t.Errorf("%d large answers of a second each took %v", large, took)
		}
	})
}

func TestASearchEndsAtItsDeadline(t *testing.T) {
	dir, past := folder(t.TempDir()), time.Now().Add(-time.Second)
	l := newLayout("")
	if err := l.add(dir, "files", ""); err != nil {
		t.Fatal(err)
	}
	s := search{query: query{apps: []string{"shop"}}, layouts: []*layout{l}, deadline: past}
	if _, err := s.sources(); !errors.Is(err, errSearchTimeout) {
		t.Errorf("reading files: %v", err)
	}
	l.deadline = past
	if err := l.add(dir, "files", "*"); !errors.Is(err, errSearchTimeout) {
		t.Errorf("matching folders: %v", err)
	}
}

func TestParsedFilesAreKeptWithinTheirMemory(t *testing.T) {
	c, data := newParseCache(), []byte("a="+strings.Repeat("x", 4<<20))
	for i := range 20 {
		if _, err := c.parse(fmt.Sprint(i%10, ".properties"), data[:len(data)-i], props.Whole); err != nil {
			t.Fatal(err)
		}
	}
	if n := c.files.Len(); n != 5 || c.size > maxParsedBytes {
		t.Errorf("%d files of 12 MiB are kept, as %d bytes", n, c.size)
	}
}
