package gatewaykeys

import (
	"cmp"
	"math"
	"net"
	"strconv"
	"time"

	keys "github.com/virga/virga/internal/spring/springkeys"
)

// RedisSettings say how to reach the Redis that holds the rate limiter's buckets.
type RedisSettings struct {
	// URL, if set, replaces Addrs, Username, Password and Database.
	URL string
	// Addrs are those of the server, of a cluster's nodes, or of Master's sentinels.
	// Without them or a URL, there is no Redis.
	Addrs                              []string
	Cluster, TLS                       bool
	Master                             string
	Username, Password                 string
	SentinelUsername, SentinelPassword string
	Database                           int
	Timeout, ConnectTimeout            time.Duration
}

// RedisKeys returns a key as Spring Boot 3 spells it, and as Spring Boot 2 does.
func RedisKeys(key string) []string {
	return []string{"spring.data.redis." + key, "spring.redis." + key}
}

// Redis reads spring.data.redis. Without Spring Cloud Gateway's keys it reads nothing,
// since that Redis is then another application's.
func Redis(r *keys.Reader) RedisSettings {
	if !UsesCloudKeys(r.Snapshot()) {
		return RedisSettings{}
	}
	text := func(key string) string { return keys.Or(r, "", keys.Text, RedisKeys(key)...) }
	timeout := keys.Duration(time.Millisecond, 0)
	s := RedisSettings{
		URL: text("url"), Master: text("sentinel.master"), Username: text("username"), Password: text("password"),
		SentinelUsername: text("sentinel.username"), SentinelPassword: text("sentinel.password"),
		TLS:            keys.Or(r, false, keys.Bool, append(RedisKeys("ssl.enabled"), "spring.redis.ssl")...),
		Database:       keys.Or(r, 0, keys.Int(0, math.MaxInt32), RedisKeys("database")...),
		Timeout:        keys.Or(r, 0, timeout, RedisKeys("timeout")...),
		ConnectTimeout: keys.Or(r, 0, timeout, RedisKeys("connect-timeout")...),
	}
	if p, ok := r.Lookup(RedisKeys("ssl.bundle")...); ok {
		r.Fail(p.Errorf("%w: Redis is reached with the system's authorities only. Instead, set ssl.enabled, and name the authority in SSL_CERT_FILE", keys.ErrUnenforced))
	}
	host, port := text("host"), keys.Or(r, 0, keys.Int(1, math.MaxUint16), RedisKeys("port")...)
	nodes, _ := keys.List(r, keys.Text, RedisKeys("cluster.nodes")...)
	sentinels, _ := keys.List(r, keys.Text, RedisKeys("sentinel.nodes")...)
	switch {
	case s.Master != "":
		if s.Addrs = sentinels; len(sentinels) == 0 {
			r.Failf(RedisKeys("sentinel.nodes")[0], "a master needs its sentinels")
		}
	case len(nodes) > 0:
		s.Addrs, s.Cluster = nodes, true
	case host != "" || port != 0:
		s.Addrs = []string{net.JoinHostPort(cmp.Or(host, "localhost"), strconv.Itoa(cmp.Or(port, 6379)))}
	}
	return s
}
