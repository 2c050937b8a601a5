package dashboard

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry"
)

// The parts of the platform. No registry has such a name, so they can stand among
// the services.
const (
	theRegistry     = "the registry"
	theConfigServer = "the config server"
	theBus          = "the bus"
)

// partOf names the part that each of the kit's health components is about.
var partOf = map[string]string{"registry": theRegistry, "config": theConfigServer, "bus": theBus}

// A Server is one node of the registry, the config server or the bus.
type Server struct {
	instance registry.Instance
	// login is the one in its URL, if any.
	login Login
}

var errServerURL = errors.New("want a URL such as http://host:8761 or nats://host:4222")

func parseServer(part, text string) (Server, error) {
	if part == theBus && !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" {
		return Server{}, errServerURL
	}
	usual := map[string]string{"http": "80", "https": "443"}
	if part == theBus {
		usual = map[string]string{"nats": "4222", "tls": "4222"}
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual[u.Scheme]), 10, 16)
	if err != nil || usual[u.Scheme] == "" {
		return Server{}, errServerURL
	}
	s := Server{instance: registry.Instance{Service: part, Host: u.Hostname(), Port: int(port), Secure: u.Scheme == "https"}}
	s.instance.ID = s.instance.Addr()
	if password, ok := u.User.Password(); ok {
		s.login = Login{u.User.Username(), password}
	}
	return s, nil
}

func isServer(service string) bool {
	return service == theRegistry || service == theConfigServer || service == theBus
}

// greetBus reports on a NATS server, which tells nothing of itself but greets each
// connection. The kernel accepts the connection, so a late greeting is a pause of the
// server and not the network's delay.
func (a *asker) greetBus(ctx context.Context, addr string) (*report, *failure) {
	const greetings, minPause = 4, 200 * time.Millisecond
	r := &report{source: fromGreeting}
	for range greetings {
		late, err := a.greet(ctx, addr)
		if err != nil {
			return nil, failureOf(err, a.settings.Timeout)
		}
		if late > minPause {
			r.Paused += telemetry.Ms(late)
		}
		timing.Sleep(ctx, min(a.settings.Interval, time.Second)/(2*greetings))
	}
	r.received = time.Now()
	return r, nil
}

func (a *asker) greet(ctx context.Context, addr string) (late time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, a.settings.Timeout)
	defer cancel()
	began := time.Now()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	roundTrip := time.Since(began)
	if _, err := bufio.NewReader(conn).ReadSlice('\n'); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return 0, err
	}
	return time.Since(began) - 2*roundTrip, nil
}
