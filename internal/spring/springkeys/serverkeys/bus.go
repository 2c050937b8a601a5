package serverkeys

import (
	"cmp"

	"github.com/virga/virga/access"
	"github.com/virga/virga/bus/server"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// BusPort is the usual port of a bus server.
const BusPort = 4222

// BusServer reads the keys of a bus server that admits whom policy says.
func BusServer(r *keys.Reader, policy access.Policy) server.Settings {
	const p = "virga.bus.server."
	s := server.Settings{
		Host:          keys.Or(r, "", keys.Text, "server.address"),
		Port:          keys.Or(r, BusPort, keys.Int(0, 65535), "server.port"),
		Anonymous:     policy.Anonymous,
		CertFile:      keys.Or(r, "", keys.Text, p+"tls.cert-file"),
		KeyFile:       keys.Or(r, "", keys.Text, p+"tls.key-file"),
		CAFile:        keys.Or(r, "", keys.Text, p+"tls.ca-file"),
		VerifyClients: keys.Or(r, false, keys.Bool, p+"tls.verify-clients"),
		ClusterPort:   keys.Or(r, 0, keys.Int(1, 65535), p+"cluster.port"),
	}
	s.Peers, _ = keys.List(r, keys.Text, p+"cluster.peers")
	if policy.Password != "" {
		s.Username, s.Password = cmp.Or(policy.Username, "user"), policy.Password
	}
	local := s
	local.Host = ""
	if err := local.Validate(); err != nil {
		r.Failf("virga.bus.server", "%w", err)
	} else if s.Validate() != nil {
		r.Failf("server.address", "to listen beyond this machine, set spring.security.user.password or virga.security.anonymous=true")
	}
	return s
}
