package dashboard

import (
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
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
	return s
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
