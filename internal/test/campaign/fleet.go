//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/virga/virga/internal/platform/proc"
)

// A part is a kind of member.
type part string

const (
	gateway  part = "gateway"
	shop     part = "shop-business"
	users    part = "shop-user-center"
	registry part = "registry"
	config   part = "config-server"
	bus      part = "bus"
)

// The registries.
const eureka, consul = "eureka", "consul"

// parts are in the order in which they start.
var (
	parts = []part{registry, bus, config, users, shop, gateway}
	sizes = map[part]int{registry: 3, bus: 3, config: 1, users: 3, shop: 2, gateway: 1}
)

// A fleet is every process of a campaign, and the links between them.
type fleet struct {
	options
	dir, program string
	log          *log.Logger
	abort        context.CancelCauseFunc // ends the campaign
	http         *http.Client
	grpc         *grpc.ClientConn // to the gateway
	trust        *tls.Config      // nil on plain HTTP

	members  map[part][]*member
	repo     *repo
	ledger   ledger
	links    []*link
	watching sync.WaitGroup
}

func (f *fleet) all(of ...part) (members []*member) {
	for _, p := range of {
		members = append(members, f.members[p]...)
	}
	return members
}

// services are the members that take their configuration from the config server.
func (f *fleet) services() []*member { return f.all(users, shop, gateway) }

// start lays the fleet out and runs it. The caller must close it in any case.
func (f *fleet) start(ctx context.Context) (err error) {
	if !f.plain {
		f.trust, err = makeCertificate(f.dir)
	}
	f.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, TLSClientConfig: f.trust.Clone(), ForceAttemptHTTP2: true}}
	if err != nil {
		return err
	}
	if f.program, err = os.Executable(); err != nil {
		return err
	}
	if f.repo, err = newRepo(f.dir); err != nil {
		return err
	}
	f.members = map[part][]*member{}
	for _, p := range parts {
		for i := range sizes[p] {
			m := &member{fleet: f, part: p, name: fmt.Sprint(p, "-", i+1), links: map[part][]*link{}, usages: make(chan usage, 1)}
			f.place(m)
			f.members[p] = append(f.members[p], m)
		}
	}
	if err := f.wire(); err != nil {
		return err
	}
	if f.grpc, err = f.dialGateway(); err != nil {
		return err
	}
	for _, p := range parts {
		for _, m := range f.members[p] {
			if err := m.start(ctx); err != nil {
				return err
			}
		}
		if err := f.awaitConsul(ctx); err != nil {
			return err
		}
	}
	return nil
}

// place gives m an address that has not been used before.
func (f *fleet) place(m *member) {
	m.addr, m.port = freeAddr()
	if m.part == shop || m.part == users {
		inboundLink := newLink(m.addr)
		m.links[m.part], f.links = []*link{inboundLink}, append(f.links, inboundLink)
	}
}

// wire gives each member its links and keys.
func (f *fleet) wire() (err error) {
	// connect links m to each target, and returns the links' addresses in format.
	connect := func(m *member, format string, targets ...*member) string {
		var urls []string
		for _, target := range targets {
			l := newLink(target.addr)
			if target.part == bus {
				l.hide = []byte("connect_urls") // or clients learn the nodes' own addresses, and go round the links
			}
			err = errors.Join(err, l.set(healthy))
			m.links[target.part], f.links = append(m.links[target.part], l), append(f.links, l)
			urls = append(urls, fmt.Sprintf(format, l.addr))
		}
		return strings.Join(urls, ",")
	}
	const zone = "--eureka.client.service-url.defaultZone="
	zoneURL, busURL := f.scheme()+"://%s/eureka/", "tls://%s"
	if f.plain {
		busURL = "nats://%s"
	}
	nodes := f.members[registry]
	if f.registry == consul {
		err = f.wireConsul()
	} else {
		for i, m := range nodes {
			m.keys = []string{zone + connect(m, zoneURL, from(nodes, i)[1:]...), "--eureka.client.register-with-eureka=false"}
		}
	}

	var peers []string
	for _, m := range f.members[bus] {
		addr, port := freeAddr()
		m.keys, peers = []string{fmt.Sprint("--virga.bus.server.cluster.port=", port)}, append(peers, addr)
	}
	for _, m := range f.members[bus] {
		m.keys = append(m.keys, "--virga.bus.server.cluster.peers="+strings.Join(peers, ","))
	}
	for _, m := range f.all(config, users, shop, gateway) {
		m.keys = []string{"--virga.bus.url=" + connect(m, busURL, f.members[bus]...)}
	}
	server := f.members[config][0]
	server.keys = append(server.keys, "--spring.cloud.config.server.git.uri="+f.repo.dir)

	for i, m := range f.services() {
		m.keys = append(m.keys, "--spring.cloud.config.uri="+connect(m, f.scheme()+"://%s", server),
			// With its breaker, the failing route would seldom reach the user centre's balancer.
			"--hystrix.command."+failingCommand+".circuitBreaker.enabled=false")
		if f.registry == consul {
			m.agent = nodes[i%len(nodes)]
			connect(m, "%s", m.agent)
			m.keys = append(m.keys,
				"--spring.cloud.consul.scheme="+f.scheme(), "--spring.cloud.consul.host="+host(), fmt.Sprint("--spring.cloud.consul.port=", m.links[registry][0].port),
				// Only a check can tell Consul that an instance is reachable again,
				// and by default the next is up to 10 s away.
				"--spring.cloud.consul.discovery.health-check-interval=2s")
		} else {
			m.keys = append(m.keys, zone+connect(m, zoneURL, from(nodes, i)...))
		}
		if m.part == gateway {
			m.keys = append(m.keys, grpcRoutes()...)
		}
		m.keys = append(m.keys, f.keys...)
	}
	return err
}

// from returns the members in order, going round from the one at i.
func from(members []*member, i int) []*member {
	i %= len(members)
	return slices.Concat(members[i:], members[:i])
}

// arguments are those of a member that is virga.
func (m *member) arguments() []string {
	args := []string{childArg, string(m.part), proc.JSONLog, "--server.address=" + host(), fmt.Sprint("--server.port=", m.port)}
	if l := m.inboundLink(); l != nil {
		key := "--eureka.instance.secure-port="
		if m.fleet.registry == consul {
			key = "--spring.cloud.consul.discovery.port="
		} else if m.fleet.plain {
			key = "--eureka.instance.non-secure-port="
		}
		args = append(args, fmt.Sprint(key, l.port))
	}
	return slices.Concat(args, m.tlsKeys(), m.keys)
}

// close leaves no process, listener or goroutine, and the ledger complete.
func (f *fleet) close() {
	for _, m := range f.all(parts...) {
		m.kill()
	}
	for _, l := range f.links {
		l.close()
	}
	f.watching.Wait()
	f.http.CloseIdleConnections()
	if f.grpc != nil {
		_ = f.grpc.Close()
	}
}
