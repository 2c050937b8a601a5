package serverkeys

import (
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/dashboard"
	"github.com/virga/virga/internal/props"
	"github.com/virga/virga/internal/springkeys"
)

const dashboardKeys = "virga.dashboard."

// DashboardDefaults keep the dashboard out of the registry that it reads, which
// may well be on another machine while it listens on loopback.
func DashboardDefaults() map[string]string {
	return map[string]string{
		springkeys.KeyPort:                       "7979",
		"eureka.client.register-with-eureka":     "false",
		"spring.cloud.consul.discovery.register": "false",
	}
}

// OfDashboard reports whether key is one of the dashboard's own.
func OfDashboard(key string) bool { return strings.HasPrefix(props.Canonical(key), dashboardKeys) }

// ForDashboard reports whether key, given to a command that runs a dashboard
// among other things, is about that alone: its listener, access or settings.
func ForDashboard(key string) bool {
	key = props.Canonical(key)
	return slices.ContainsFunc([]string{"server.", "management.", "security.", "spring.security.", "virga.security.", "virga.advertise.", dashboardKeys},
		func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// Dashboard reads the dashboard's keys.
func Dashboard(r *springkeys.Reader) dashboard.Settings {
	const ms = time.Millisecond
	s := dashboard.Settings{
		Interval: springkeys.Or(r, 0, springkeys.Duration(ms, 100*ms), dashboardKeys+"interval"),
		Timeout:  springkeys.Or(r, 0, springkeys.Duration(ms, 100*ms), dashboardKeys+"timeout"),
		Linger:   springkeys.Or(r, 0, springkeys.Duration(ms, 10*time.Second), dashboardKeys+"linger"),
		Rate:     springkeys.Or(r, 0, springkeys.Int(1, 100_000), dashboardKeys+"rate"),
		Login:    dashboardLogin(r, dashboardKeys+"instances."),
		Logins:   map[string]dashboard.Login{},
	}
	s.Ignored, _ = springkeys.List(r, springkeys.Text, dashboardKeys+"ignored-services")
	for _, service := range r.Names(dashboardKeys+"services", "username", "password") {
		s.Logins[service] = dashboardLogin(r, dashboardKeys+"services."+service+".")
	}
	return s
}

func dashboardLogin(r *springkeys.Reader, prefix string) dashboard.Login {
	login := dashboard.Login{
		Username: springkeys.Or(r, "", springkeys.Text, prefix+"username"),
		Password: springkeys.Or(r, "", springkeys.Text, prefix+"password"),
	}
	// One that is set but cannot be read has been reported as that.
	if given, _ := r.Snapshot().Lookup(prefix + "password"); login.Username != "" && login.Password == "" && given.Err == nil {
		r.Failf(prefix+"username", "a user name is set, so %spassword must be too", prefix)
	}
	return login
}
