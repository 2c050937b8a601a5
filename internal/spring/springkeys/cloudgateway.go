package springkeys

import (
	"cmp"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
)

// CloudGateway returns keys under each of Spring Cloud Gateway's prefixes, the newest first.
func CloudGateway(keys ...string) (all []string) {
	for _, flavour := range []string{".server.webflux.", ".server.webmvc.", ".mvc.", "."} {
		for _, key := range keys {
			all = append(all, cloudGateway+flavour+key)
		}
	}
	return all
}

// GatewayConnectTimeout returns the keys of Spring Cloud Gateway's connect timeout.
func GatewayConnectTimeout() []string {
	return append(CloudGateway("httpclient.connect-timeout", "http-client.connect-timeout"), "spring.http.clients.connect-timeout", "spring.http.client.connect-timeout")
}

// withHTTPClient applies Spring Cloud Gateway's httpclient keys to every service.
// The response timeout is left to the routes.
func withHTTPClient(r *Reader, s client.Settings) client.Settings {
	d := &s.Default
	limit := func(p configcenter.Property) (time.Duration, error) {
		timeout, err := p.Duration(time.Millisecond)
		if timeout <= 0 {
			timeout = longestTimeout
		}
		return min(timeout, longestTimeout), err
	}
	Set(r, &d.ConnectTimeout, limit, GatewayConnectTimeout()...)
	Set(r, &d.IdleTimeout, limit, CloudGateway("httpclient.pool.max-idle-time")...)
	// An elastic pool, which is the default, has no limit.
	connections := Or(r, 0, Int(1, 1<<30), CloudGateway("httpclient.pool.max-connections")...)
	if Or(r, false, OneOf(map[string]bool{"ELASTIC": false, "FIXED": true, "DISABLED": false}), CloudGateway("httpclient.pool.type")...) {
		d.MaxConnections = cmp.Or(connections, d.MaxConnections)
	}
	return s
}

// gateway is CloudGateway for a gateway's client. Any other has no such keys.
func (k callKeys) gateway(keys ...string) []string {
	if len(k.feignPrefixes) > 0 {
		return nil
	}
	return CloudGateway(keys...)
}

func (k callKeys) gatewayIdentity() tlsPart {
	keys := k.gateway("httpclient.ssl.key-store")
	k.Accept(k.gateway("httpclient.ssl.key-store-type")...) // the file says what format it has
	s := client.Store{
		File:     Or(k.Reader, "", location, keys...),
		Password: Or(k.Reader, "", Text, k.gateway("httpclient.ssl.key-store-password", "httpclient.ssl.key-password")...),
	}
	return tlsPart{client.TLS{KeyStore: s}, keys}
}

func (k callKeys) gatewayAuthorities() (part tlsPart) {
	files, _ := List(k.Reader, func(p configcenter.Property) (configcenter.Property, error) { return p, p.Err }, k.gateway("httpclient.ssl.trusted-x509-certificates")...)
	if len(files) > 1 {
		k.Fail(files[1].Errorf("put all the certificates in one PEM file"))
	}
	if len(files) > 0 {
		part.CAFile, _ = location(files[0]) // List has reported any error
		part.keys = []string{files[0].Key}
	}
	return part
}

// HasWebFluxRoutes reports whether the routes are those of Spring's reactive gateway,
// which takes no notice of a servlet's context path.
func HasWebFluxRoutes(s *configcenter.Snapshot) bool {
	if !Or(NewReader(s), true, Bool, CloudGateway("enabled")...) {
		return false
	}
	for _, key := range []string{".routes", ".discovery", ".server.webflux"} {
		for range s.All(cloudGateway + key) {
			return true
		}
	}
	return false
}
