package springkeys

import (
	"cmp"
	"strings"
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

	tls := *cmp.Or(d.TLS, &client.TLS{})
	changed := Set(r, &tls.InsecureSkipVerify, Bool, CloudGateway("httpclient.ssl.use-insecure-trust-manager")...)
	trusted := CloudGateway("httpclient.ssl.trusted-x509-certificates")
	switch files, _ := List(r, Text, trusted...); {
	case len(files) > 1:
		r.Failf(trusted[0], "put all the certificates in one PEM file")
	case len(files) == 1:
		tls.CAFile, changed = strings.TrimPrefix(strings.TrimPrefix(files[0], "classpath:"), "file:"), true
	}
	if changed {
		d.TLS = &tls
	}
	return s
}
