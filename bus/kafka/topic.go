package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/virga/virga/internal/timing"
)

// A topicState is what the cluster says of the topic.
type topicState struct {
	id   [16]byte
	ends map[int32]int64 // the next offset of each partition
}

// awaitTopic is describe, repeated while the topic is being created or a partition
// changes its leader.
func (c *conn) awaitTopic(ctx context.Context, create bool) (topicState, error) {
	for {
		state, err := c.describe(ctx)
		missing := errors.Is(err, kerr.UnknownTopicOrPartition)
		if missing && create {
			err = c.create(ctx)
		}
		switch {
		case err == nil && !missing:
			return state, nil
		case err != nil && !kerr.IsRetriable(err):
			return state, fmt.Errorf("topic %s: %w", c.topic, err)
		case !timing.Sleep(ctx, retryWait):
			return state, fmt.Errorf("topic %s: %w", c.topic, errors.Join(err, ctx.Err()))
		}
	}
}

// describe needs an answer from the leader of each partition.
func (c *conn) describe(ctx context.Context) (topicState, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	metadata, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return topicState{}, err
	}
	if len(metadata.Topics) != 1 {
		return topicState{}, kerr.UnknownTopicOrPartition
	}
	topic := metadata.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return topicState{}, err
	}
	ends, err := c.endOffsets(ctx, topic.Partitions)
	return topicState{id: topic.TopicID, ends: ends}, err
}

func (c *conn) endOffsets(ctx context.Context, partitions []kmsg.MetadataResponseTopicPartition) (map[int32]int64, error) {
	const latest = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: c.topic}}
	for _, p := range partitions {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Partition, latest
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, err
			}
			ends[p.Partition] = p.Offset
		}
	}
	return ends, nil
}

// checkReadable fails if the user may describe the topic but not read it. Any broker
// can tell, since it checks rights before it checks that it leads the partition.
func (c *conn) checkReadable(ctx context.Context) error {
	first := kmsg.NewFetchRequestTopicPartition()
	first.FetchOffset = c.subscribed.ends[0]
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, TopicID: c.subscribed.id, Partitions: []kmsg.FetchRequestTopicPartition{first}}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); isRefusal(err) {
				return err
			}
		}
	}
	return nil
}

// create makes the topic as Spring does: with one partition, and the cluster's
// default number of replicas.
func (c *conn) create(ctx context.Context) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: c.topic, NumPartitions: 1, ReplicationFactor: -1}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("it is missing, and cannot be created: %w", err)
		}
	}
	return nil
}
