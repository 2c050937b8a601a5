package dns_test

import (
	"context"
	"encoding/binary"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/virga/virga/internal/test/testkit"
)

// zone holds what the tests' DNS server answers: a record set for each name, with its
// final dot. Each test has names of its own.
var zone sync.Map

// A records is all that is known of one name.
type records struct {
	addrs []string
	srv   []dnsmessage.SRVResource
	// failing lists the types of query that get SERVFAIL.
	failing []dnsmessage.Type
}

var away = records{failing: []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeSRV}}

func publish(name string, addrs ...string) { zone.Store(name+".", records{addrs: addrs}) }

func srv(priority, weight, port int, target string) dnsmessage.SRVResource {
	return dnsmessage.SRVResource{Priority: uint16(priority), Weight: uint16(weight), Port: uint16(port), Target: dnsmessage.MustNewName(target + ".")}
}

// TestMain sends every query of the process to a server on loopback.
func TestMain(m *testing.M) {
	udp, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	tcp, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go serveUDP(udp)
	go serveTCP(tcp)
	servers := map[string]string{"udp": udp.LocalAddr().String(), "tcp": tcp.Addr().String()}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, servers[network])
	}}
	testkit.Main(m, goleak.IgnoreCurrent())
}

func serveUDP(conn net.PacketConn) {
	query := make([]byte, 1232)
	for {
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(respond(query[:n], 1232), from)
	}
}

func serveTCP(ln net.Listener) {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		var size uint16
		_ = binary.Read(conn, binary.BigEndian, &size)
		query, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
		answer := respond(query, 65535)
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		_ = conn.Close()
	}
}

func respond(query []byte, limit int) []byte {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 {
		return nil
	}
	q := m.Questions[0]
	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals = true, true, true, nil
	add := func(kind dnsmessage.Type, body dnsmessage.ResourceBody) {
		if kind == q.Type {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body})
		}
	}
	stored, exists := zone.Load(strings.ToLower(q.Name.String()))
	set, _ := stored.(records)
	for _, text := range set.addrs {
		if addr := netip.MustParseAddr(text); addr.Is4() {
			add(dnsmessage.TypeA, &dnsmessage.AResource{A: addr.As4()})
		} else {
			add(dnsmessage.TypeAAAA, &dnsmessage.AAAAResource{AAAA: addr.As16()})
		}
	}
	for _, record := range set.srv {
		add(dnsmessage.TypeSRV, &record)
	}
	rand.Shuffle(len(m.Answers), func(i, j int) { m.Answers[i], m.Answers[j] = m.Answers[j], m.Answers[i] })
	if !exists {
		m.RCode = dnsmessage.RCodeNameError
	} else if slices.Contains(set.failing, q.Type) {
		m.RCode, m.Answers = dnsmessage.RCodeServerFailure, nil
	}
	answer, _ := m.Pack()
	if len(answer) > limit {
		m.Truncated, m.Answers = true, nil
		answer, _ = m.Pack()
	}
	return answer
}
