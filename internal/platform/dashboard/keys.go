package dashboard

import (
	"slices"
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
)

const keyPrefix = "virga.dashboard."

// ReadSettings reads the dashboard's keys.
func ReadSettings(r *springkeys.Reader) Settings {
	const ms = time.Millisecond
	s := Settings{
		Interval: springkeys.Or(r, 0, springkeys.Duration(ms, 100*ms), keyPrefix+"interval"),
		Timeout:  springkeys.Or(r, 0, springkeys.Duration(ms, 100*ms), keyPrefix+"timeout"),
		Linger:   springkeys.Or(r, 0, springkeys.Duration(ms, 10*time.Second), keyPrefix+"linger"),
		Rate:     springkeys.Or(r, 0, springkeys.Int(1, 100_000), keyPrefix+"rate"),
		Login:    readLogin(r, keyPrefix+"instances."),
		Logins:   map[string]Login{},
	}
	s.Ignored, _ = springkeys.List(r, springkeys.Text, keyPrefix+"ignored-services")
	for _, service := range r.Names(keyPrefix+"services", "username", "password") {
		s.Logins[service] = readLogin(r, keyPrefix+"services."+service+".")
	}
	registries, buses := ownServers(springkeys.NewReader(r.Snapshot()))
	s.Servers = slices.Concat(readServers(r, "registry", registries), readServers(r, "config", nil), readServers(r, "bus", buses))
	return s
}

// ownServers returns the URLs of the Eureka and NATS servers that the dashboard uses.
func ownServers(r *springkeys.Reader) (registries, buses []string) {
	if c := springkeys.Eureka(r, registry.Instance{}); c.Enabled {
		registries = c.Client.URLs
	}
	if c := springkeys.Bus(r, "", 0); c.Enabled {
		buses = c.Client.URLs
	}
	return registries, buses
}

// readServers returns the nodes of a part that its key lists, or else those of own.
func readServers(r *springkeys.Reader, key string, own []string) []Server {
	parse := func(text string) (Server, error) { return parseServer(partOf[key], text) }
	servers, found := springkeys.List(r, springkeys.From(parse), keyPrefix+"servers."+key)
	if found {
		return servers
	}
	for _, text := range own {
		if s, err := parse(text); err == nil { // its own client reports a bad one
			servers = append(servers, s)
		}
	}
	return servers
}

func readLogin(r *springkeys.Reader, prefix string) Login {
	login := Login{
		Username: springkeys.Or(r, "", springkeys.Text, prefix+"username"),
		Password: springkeys.Or(r, "", springkeys.Text, prefix+"password"),
	}
	// One that is set but cannot be read has been reported as that.
	if given, _ := r.Snapshot().Lookup(prefix + "password"); login.Username != "" && login.Password == "" && given.Err == nil {
		r.Failf(prefix+"username", "a user name is set, so %spassword must be too", prefix)
	}
	return login
}
