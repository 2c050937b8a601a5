package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/registry"
)

const userAgent = "virga-dashboard"

// sources are the paths at which an instance may tell of itself, the best first.
var sources = [...]string{telemetry.Path, "/actuator/hystrix.stream", "/hystrix.stream", healthPath}

// A contact is what earlier requests have taught of how to ask an instance.
type contact struct {
	source     int  // in sources
	challenged bool // it wants a login
	// started and seq say which of its calls are already known.
	started time.Time
	seq     uint64
}

// An answer has a report or a failure.
type answer struct {
	contact contact
	report  *report
	failure *failure
}

// A failure says why an instance gave no report.
type failure struct {
	silent bool // as against answering with something else
	late   bool // it was silent for the whole timeout
	absent bool // it has no such endpoint
	note   string
}

// rest is how many intervals to leave out before asking again.
func (a answer) rest() int {
	switch {
	case a.report != nil:
		return one(a.report.source == fromStream || a.report.source == fromActuator)
	case a.failure.silent:
		return 1
	case a.failure.absent:
		return 29
	default:
		return 4
	}
}

// An asker makes the requests to instances. It is safe for concurrent use.
type asker struct {
	settings Settings
	logins   map[string]Login
	ignored  map[string]bool
	// A bare transport follows no redirect and uses no proxy, so a login goes to
	// the registered address and nowhere else.
	transport *http.Transport
}

func newAsker(s Settings) *asker {
	a := &asker{settings: s, logins: map[string]Login{}, ignored: map[string]bool{}, transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: s.Timeout}).DialContext,
		TLSHandshakeTimeout:    s.Timeout,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}}
	for service, login := range s.Logins {
		a.logins[names.Fold(service)] = login
	}
	for _, service := range s.Ignored {
		a.ignored[names.Fold(service)] = true
	}
	return a
}

// ask tries the source that last worked, and then the lesser ones. It also looks the
// traces up.
func (a *asker) ask(ctx context.Context, inst registry.Instance, c contact, traces []string) answer {
	if a.ignored[names.Fold(inst.Service)] {
		return answer{failure: &failure{absent: true, note: noteIgnored}}
	}
	if inst.Service == theBus {
		r, f := a.greetBus(ctx, inst.Addr())
		return answer{report: r, failure: f}
	}
	for {
		r, f := a.read(ctx, inst, &c, traces)
		switch {
		case r != nil:
			if !r.Started.Equal(c.started) && c.seq != 0 {
				r.Seq = 0 // it has restarted, and left out calls that are not known
			}
			c.started, c.seq = r.Started, r.Seq
			return answer{contact: c, report: r}
		case f.absent && c.source+1 < len(sources):
			c.source++
		default:
			c.source = 0 // whatever answers next may be another program
			return answer{contact: c, failure: f}
		}
	}
}

func (a *asker) read(ctx context.Context, inst registry.Instance, c *contact, traces []string) (*report, *failure) {
	ctx, cancel := context.WithTimeout(ctx, a.settings.Timeout)
	defer cancel()
	u := managementURL(inst, sources[c.source])
	if c.source == 0 {
		u.RawQuery = url.Values{"since": {strconv.FormatUint(c.seq, 10)}, "trace": traces}.Encode()
	}
	login := a.loginFor(inst)
	resp, err := a.get(ctx, u, login, &c.challenged)
	if err != nil {
		return nil, failureOf(err, a.settings.Timeout)
	}
	defer resp.Body.Close()
	kind, isHealth := resp.Header.Get("Content-Type"), sources[c.source] == healthPath
	isDown := isHealth && resp.StatusCode == http.StatusServiceUnavailable && strings.Contains(kind, "json")
	if resp.StatusCode != http.StatusOK && !isDown {
		return nil, refusalOf(resp.StatusCode, login.Password != "")
	}

	var r *report
	switch {
	case isHealth && strings.Contains(kind, "json"):
		if r, err = readHealth(resp.Body); err == nil {
			a.completeActuator(ctx, inst, c, r)
		}
	case c.source == 0 && strings.Contains(kind, "json"):
		r, err = readState(resp.Body)
	case c.source > 0 && strings.HasPrefix(kind, "text/event-stream"):
		// The stream has no end, and nothing marks the end of a round of events.
		defer time.AfterFunc(min(streamWait, a.settings.Timeout/2), cancel).Stop()
		r = readStream(resp.Body)
	default:
		err = errForeign
	}
	if err != nil {
		return nil, failureOf(err, a.settings.Timeout)
	}
	r.lookedUp = traces
	return r, nil
}

func (a *asker) loginFor(inst registry.Instance) Login {
	for _, server := range a.settings.Servers {
		if server.login.Password != "" && server.instance.Equal(inst) {
			return server.login
		}
	}
	return cmp.Or(a.logins[names.Fold(inst.Service)], a.settings.Login)
}

// get sends the login only to an instance that asks for it, now or, as challenged
// records, at an earlier request.
func (a *asker) get(ctx context.Context, u *url.URL, login Login, challenged *bool) (*http.Response, error) {
	req := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"User-Agent": {userAgent}}}
	if *challenged && login.Password != "" {
		req.SetBasicAuth(cmp.Or(login.Username, "user"), login.Password)
	}
	resp, err := a.transport.RoundTrip(req.WithContext(ctx))
	if err == nil && resp.StatusCode == http.StatusUnauthorized && !*challenged && login.Password != "" {
		resp.Body.Close()
		*challenged = true
		return a.get(ctx, u, login, challenged)
	}
	return resp, err
}

// managementURL honours the metadata that Spring Cloud and Spring Boot Admin use.
func managementURL(inst registry.Instance, endpoint string) *url.URL {
	if port, err := strconv.ParseUint(inst.Metadata["management.port"], 10, 16); err == nil && port != 0 {
		inst.Port = int(port)
	}
	if scheme, ok := inst.Metadata["management.scheme"]; ok {
		inst.Secure = scheme == "https"
	}
	if base := inst.Metadata["management.context-path"]; base != "" {
		endpoint = path.Join("/", base, path.Base(endpoint))
	}
	return instanceURL(inst, endpoint)
}

func instanceURL(inst registry.Instance, path string) *url.URL {
	u := &url.URL{Scheme: "http", Host: inst.Addr(), Path: path}
	if inst.Secure {
		u.Scheme = "https"
	}
	return u
}

const (
	noteAbsent  = "Known only from the registry: it serves none of " + telemetry.Path + ", hystrix.stream and " + healthPath + "."
	noteIgnored = "Not asked: it is in virga.dashboard.ignored-services."
)

func refusalOf(status int, loggedIn bool) *failure {
	switch {
	case status == http.StatusUnauthorized && loggedIn:
		return &failure{note: "It refuses the dashboard's user name and password."}
	case status == http.StatusUnauthorized:
		return &failure{note: "It wants a password: set virga.dashboard.instances.password."}
	case status == http.StatusForbidden:
		return &failure{note: "Its management is closed to the dashboard (403). Give it spring.security.user.password."}
	case status < http.StatusInternalServerError:
		return &failure{absent: true, note: noteAbsent}
	default:
		return &failure{note: fmt.Sprintf("It answers the dashboard with status %d.", status)}
	}
}

func failureOf(err error, timeout time.Duration) *failure {
	op, isNet := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errForeign):
		return &failure{absent: true, note: noteAbsent}
	case errors.Is(err, context.DeadlineExceeded), isNet && op.Timeout():
		return &failure{silent: true, late: true, note: fmt.Sprintf("No answer within %v.", timeout)}
	case isNet:
		return &failure{silent: true, note: sentence(errtext.Of(op))}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &failure{silent: true, note: "It closed the connection."}
	default:
		return &failure{note: sentence("its answer cannot be read: " + err.Error())}
	}
}
