package server

import (
	"container/list"
	"sync"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// A task is one write that a peer has not received yet. The instance itself is read
// when the task is sent, so a peer is never told what is no longer true.
type task struct {
	key    wire.Key
	action string
	dirty  wire.Stamp // of a cancellation
	status string     // of an override
	queued time.Time
}

type taskID struct {
	key    wire.Key
	action string
}

func (t *task) id() taskID { return taskID{t.key, t.action} }

// A queue holds tasks in order. Of several tasks with the same action and
// instance, it keeps only the last. It is safe for concurrent use.
type queue struct {
	limit int

	mu    sync.Mutex
	order list.List
	byID  map[taskID]*list.Element
}

// push adds a task. It drops those that a peer has missed for so long that
// heartbeats and leases will have corrected its state.
func (q *queue) push(t task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.queued = time.Now()
	if e := q.byID[t.id()]; e != nil {
		q.order.Remove(e)
	}
	q.byID[t.id()] = q.order.PushBack(&t)
	for {
		oldest := q.order.Front().Value.(*task)
		if q.order.Len() <= q.limit && t.queued.Sub(oldest.queued) <= retention {
			return
		}
		q.remove(oldest)
	}
}

// peek returns the first n tasks, which stay queued until done.
func (q *queue) peek(n int) []*task {
	q.mu.Lock()
	defer q.mu.Unlock()
	var tasks []*task
	for e := q.order.Front(); e != nil && len(tasks) < n; e = e.Next() {
		tasks = append(tasks, e.Value.(*task))
	}
	return tasks
}

func (q *queue) done(tasks []*task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range tasks {
		q.remove(t)
	}
}

// remove removes t, but not a task that has replaced it.
func (q *queue) remove(t *task) {
	if e := q.byID[t.id()]; e != nil && e.Value == t {
		q.order.Remove(e)
		delete(q.byID, t.id())
	}
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.order.Len()
}
