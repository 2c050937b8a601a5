// Package kafka runs the bus on Kafka, on the topic that Spring Cloud Bus uses, so
// that one refresh reaches Java and Go services alike.
//
// A service lists [Module] in its App. Any other program passes the result of [New]
// to [bus.Connect].
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/internal/broker"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

const retryWait = 250 * time.Millisecond

// Settings say how to reach a cluster.
type Settings struct {
	// Brokers are the bootstrap servers, as host:port.
	Brokers []string
	// Mechanism turns SASL on, unless it is empty. It uses Username and Password.
	Mechanism          string
	Username, Password string
	// TLS turns TLS on, unless it is nil.
	TLS *TLS
	// NoCreateTopic waits for a missing topic instead of creating it.
	NoCreateTopic bool
}

// TLS says how to secure the connections:
//
//   - CAFile holds the authorities to trust in place of the system's.
//   - CertFile and KeyFile hold a client certificate.
//   - MinVersion is that of [crypto/tls.Config].
//
// Each file is given by its name or as PEM text, and is read again after a
// disconnection. A broker's certificate and host name are always verified.
type TLS = broker.TLS

// New returns a transport for one bus. It contacts nothing yet.
//
// The bus's subject names the topic. The transport reads all its partitions from
// their ends, and belongs to no consumer group.
func New(s Settings) bus.Transport {
	return broker.New("Kafka at "+strings.Join(s.Brokers, ","), s.dial)
}

func (s Settings) dial(ctx context.Context, member bus.Settings) (broker.Conn, error) {
	client, err := s.newClient(member.Subject)
	if err != nil {
		return nil, broker.Permanent(err)
	}
	c := &conn{client: client, topic: member.Subject, key: []byte(member.ID), seen: newSeen()}
	if err := c.subscribe(ctx, !s.NoCreateTopic); err != nil {
		client.Close()
		if isRefusal(err) {
			return nil, broker.Permanent(err)
		}
		return nil, err
	}
	return c, nil
}

func (s Settings) newClient(topic string) (*kgo.Client, error) {
	if len(s.Brokers) == 0 {
		return nil, errors.New("there is no address")
	}
	secure, err := broker.Config(s.TLS)
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(s.Brokers...),
		kgo.ClientID("virga-bus"),
		kgo.DialTLSConfig(secure),
		kgo.DialTimeout(broker.Timeout / 3), // a silent broker must leave time for the others
		kgo.RequestRetries(2 + len(s.Brokers)),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryWait }),
		kgo.MetadataMinAge(retryWait),
		kgo.DisableClientMetrics(),

		kgo.DefaultProduceTopic(topic),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // Java's codecs need native libraries
		// Like Spring's binder. An idempotent producer needs a further right on older
		// clusters, and never recovers from a refusal.
		kgo.DisableIdempotentWrite(),

		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), // never deliver a message twice
	}
	if s.Mechanism != "" {
		mechanism, err := s.sasl()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return kgo.NewClient(options...)
}

func (s Settings) sasl() (sasl.Mechanism, error) {
	switch s.Mechanism {
	case Plain:
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism(), nil
	case ScramSHA256:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism(), nil
	case ScramSHA512:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("the SASL mechanism is not %s, %s or %s", Plain, ScramSHA256, ScramSHA512)
}

// isRefusal reports whether the cluster would give the same answer again.
func isRefusal(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.InvalidTopicException,
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}
