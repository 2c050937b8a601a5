package kafka

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/internal/broker"
)

// checkInterval is how often the topic is checked. The client reconnects in
// silence, so nothing else would show that the cluster is gone.
const checkInterval = 5 * time.Second

// maxSeen is how many records back a duplicate is recognized.
const maxSeen = 4096

// A conn is a client that reads every partition of the topic.
type conn struct {
	client *kgo.Client
	topic  string
	key    []byte // keeps this instance's messages in one partition, and so in order

	subscribed topicState
	seen       seen
}

// seen holds digests of the latest records. A producer whose answer was lost writes
// its records again, with the same timestamps.
type seen struct {
	digests *simplelru.LRU[[sha256.Size]byte, struct{}]
}

func newSeen() seen {
	digests, _ := simplelru.NewLRU[[sha256.Size]byte, struct{}](maxSeen, nil) // it fails only for a size below one
	return seen{digests}
}

// add reports whether r is new.
func (s seen) add(r *kgo.Record) bool {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %s %s", r.Timestamp.UnixMilli(), r.Key, r.Value))
	known := s.digests.Contains(digest)
	s.digests.Add(digest, struct{}{})
	return !known
}

// subscribe fixes the offsets to read from, so that every later message arrives.
func (c *conn) subscribe(ctx context.Context, create bool) (err error) {
	if c.subscribed, err = c.awaitTopic(ctx, create); err != nil {
		return err
	}
	if err := c.checkReadable(ctx); err != nil {
		return fmt.Errorf("read topic %s: %w", c.topic, err)
	}
	offsets := map[int32]kgo.Offset{}
	for partition, end := range c.subscribed.ends {
		offsets[partition] = kgo.NewOffset().At(end)
	}
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: offsets})
	return nil
}

func (c *conn) Receive(ctx context.Context, deliver func([]byte)) error {
	for ctx.Err() == nil {
		if err := c.poll(ctx, deliver); err != nil {
			return err
		}
		if err := c.check(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// poll delivers messages for one checkInterval.
func (c *conn) poll(ctx context.Context, deliver func([]byte)) error {
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	for ctx.Err() == nil {
		fetches := c.client.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			if isNew := c.seen.add(r); isNew {
				deliver(r.Value)
			}
		}
		if err := fetches.Err(); err != nil && !errors.Is(err, ctx.Err()) {
			return fmt.Errorf("read topic %s: %w", c.topic, err)
		}
	}
	return nil
}

// check fails if messages may be missed. Connecting again then causes a refresh.
func (c *conn) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, broker.Timeout)
	defer cancel()
	now, err := c.awaitTopic(ctx, false)
	if err == nil && (now.id != c.subscribed.id || len(now.ends) != len(c.subscribed.ends)) {
		return fmt.Errorf("topic %s was replaced or got more partitions", c.topic)
	}
	return err
}

func (c *conn) Publish(ctx context.Context, m bus.Message) error {
	record := &kgo.Record{Key: c.key, Value: m.Data, Headers: []kgo.RecordHeader{{Key: "contentType", Value: []byte("application/json")}}}
	if m.BestEffort {
		c.client.TryProduce(context.WithoutCancel(ctx), record, nil)
		return nil
	}
	// ProduceSync would outlast ctx while a request is in flight.
	done := make(chan error, 1)
	c.client.Produce(ctx, record, func(_ *kgo.Record, err error) { done <- err })
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if isRefusal(err) {
			return fmt.Errorf("%w: %w", bus.ErrRejected, err)
		}
		return err
	}
}

func (c *conn) Close() { c.client.Close() }
