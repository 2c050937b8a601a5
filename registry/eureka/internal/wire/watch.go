package wire

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// The long poll lives in headers, which a stock Eureka ignores.
const (
	// WatchHeader, on a GET of apps, holds an encoded Watch.
	WatchHeader = "X-Virga-Watch"
	// ReleaseHeader, on a GET of apps/delta, ends the wait with that Watch.ID.
	ReleaseHeader = "X-Virga-Release"
	// NewsHeader, on the answer to a watch, holds an encoded News.
	NewsHeader = "X-Virga-News"
	// CallersHeader is on every answer of virga's server: Mixed if it has a stock
	// peer, Polling if some of the cluster's clients poll for changes, and
	// otherwise Watching.
	CallersHeader = "X-Virga-Callers"
)

// The values of CallersHeader.
const (
	Watching = "watching"
	Polling  = "polling"
	Mixed    = "mixed"
)

// A Cursor is a point in the history of one run of one server.
type Cursor struct {
	Epoch    string
	Revision uint64
}

func (c Cursor) String() string { return c.Epoch + "." + strconv.FormatUint(c.Revision, 10) }

// parseCursor returns the zero Cursor, which no server accepts, for malformed text.
func parseCursor(s string) Cursor {
	epoch, revision, _ := strings.Cut(s, ".")
	n, err := strconv.ParseUint(revision, 10, 64)
	if err != nil {
		return Cursor{}
	}
	return Cursor{epoch, n}
}

// A Scope is a part of a registry.
type Scope struct {
	Services []string // in lower case
	All      bool     // every service
	Names    bool     // the names of all applications
}

// Empty reports whether the scope covers nothing.
func (s Scope) Empty() bool { return len(s.Services) == 0 && !s.All && !s.Names }

func (s Scope) encode(v url.Values, key string) {
	v[key] = s.Services
	if s.All {
		v.Set(key+"-all", "1")
	}
	if s.Names {
		v.Set(key+"-names", "1")
	}
}

func parseScope(v url.Values, key string) Scope {
	return Scope{Services: v[key], All: v.Has(key + "-all"), Names: v.Has(key + "-names")}
}

// A Watch asks for what has changed in a part of the registry.
type Watch struct {
	// Follow is what the client holds as of Since, and Load what it lacks.
	Follow, Load Scope
	Since        Cursor
	// Wait is how long the server may hold the request while nothing changes.
	Wait time.Duration
	// ID lets the client end the wait without giving up the connection.
	ID string
}

// Encode returns the value of WatchHeader.
func (w Watch) Encode() string {
	v := url.Values{"since": {w.Since.String()}, "wait": {strconv.FormatInt(w.Wait.Milliseconds(), 10)}, "id": {w.ID}}
	w.Follow.encode(v, "follow")
	w.Load.encode(v, "load")
	return v.Encode()
}

// ParseWatch reads the value of WatchHeader.
func ParseWatch(header string) (Watch, error) {
	v, err := url.ParseQuery(header)
	wait, waitErr := strconv.ParseUint(cmp.Or(v.Get("wait"), "0"), 10, 32)
	return Watch{
		Follow: parseScope(v, "follow"), Load: parseScope(v, "load"),
		Since: parseCursor(v.Get("since")), Wait: time.Duration(wait) * time.Millisecond, ID: v.Get("id"),
	}, cmp.Or(err, waitErr)
}

// News says how to read the answer to a Watch.
type News struct {
	Cursor Cursor
	// Full means that the server could not continue from Since, and sends all
	// that was asked for, with its recent removals.
	Full bool
	// Names means that every application is listed once with no instances.
	Names bool
}

// Set puts the news in the headers of an answer.
func (n News) Set(h http.Header) {
	v := url.Values{"cursor": {n.Cursor.String()}}
	if n.Full {
		v.Set("full", "1")
	}
	if n.Names {
		v.Set("names", "1")
	}
	h.Set(NewsHeader, v.Encode())
}

// ParseNews reads the headers of an answer. ok is false for a stock Eureka's.
func ParseNews(h http.Header) (n News, ok bool) {
	v, _ := url.ParseQuery(h.Get(NewsHeader))
	n = News{Cursor: parseCursor(v.Get("cursor")), Full: v.Has("full"), Names: v.Has("names")}
	return n, n.Cursor.Epoch != ""
}
