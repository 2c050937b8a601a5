package redislimit

import (
	"cmp"
	"crypto/tls"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/service"
)

// defaultTimeout bounds what a silent Redis adds to a request.
const defaultTimeout = 500 * time.Millisecond

// Module gives a gateway made with zuul.App a [Store] in the Redis that
// spring.data.redis.* names. It connects when a filter first needs a bucket.
func Module() service.Module {
	return service.Module{Name: "redislimit", ReadKeys: readKeys, Start: start}
}

func readKeys(env service.Env) ([]string, error) {
	r := springkeys.NewReader(env.Config)
	readOptions(r)
	return r.Keys(), r.Err()
}

func start(svc *service.Service) error {
	options, err := springkeys.Read(svc.Config().Snapshot(), readOptions)
	if err != nil || options == nil {
		return err
	}
	client := redis.NewUniversalClient(options)
	svc.OnClose(func() { _ = client.Close() })
	store := New(client, svc.NamedLogger("virga.gateway"))
	svc.AddHealthDetail("redis", store.Err)
	svc.Provide(store)
	return nil
}

// readOptions returns nil if no Redis is configured.
func readOptions(r *springkeys.Reader) *redis.UniversalOptions {
	s := gatewaykeys.Redis(r)
	if s.URL != "" {
		parsed, ok := springkeys.Get(r, springkeys.From(parseURL), gatewaykeys.RedisKeys("url")...)
		if !ok {
			return nil
		}
		if s.Master == "" && !s.Cluster {
			s.Addrs = []string{parsed.Addr}
		}
		s.Username, s.Password, s.Database, s.TLS = parsed.Username, parsed.Password, parsed.DB, s.TLS || parsed.TLSConfig != nil
		if s.Password == "" { // in Spring, a single word before the @ is the password
			s.Username, s.Password = "", s.Username
		}
	}
	if len(s.Addrs) == 0 {
		return nil
	}
	timeout := cmp.Or(s.Timeout, defaultTimeout)
	options := &redis.UniversalOptions{
		Addrs: s.Addrs, IsClusterMode: s.Cluster, MasterName: s.Master, DB: s.Database,
		Username: s.Username, Password: s.Password, SentinelUsername: s.SentinelUsername, SentinelPassword: s.SentinelPassword,
		DialTimeout: cmp.Or(s.ConnectTimeout, timeout), ReadTimeout: timeout, WriteTimeout: timeout, PoolTimeout: timeout,
		// A second attempt could take a request's tokens twice.
		MaxRetries: -1, DialerRetries: 1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if s.TLS {
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return options
}

// parseURL keeps the URL out of its error, since it may hold a password.
func parseURL(text string) (*redis.Options, error) {
	options, err := redis.ParseURL(text)
	if err != nil || options.Network != "tcp" {
		return nil, errors.New("want a URL such as redis://user:password@host:6379/0, or rediss:// for TLS")
	}
	return options, nil
}
