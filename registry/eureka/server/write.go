package server

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// maxRegistration bounds the body of a registration, once unzipped.
	maxRegistration = 256 << 10
	// bodyTimeout is how long a client may take to send a body.
	bodyTimeout = 30 * time.Second
)

var (
	errStale   = errors.New("the instance has changed since it registered")
	errClosing = errors.New("the registry is shutting down")
)

func (s *Server) serveRegister(w http.ResponseWriter, c call) {
	body, err := readBody(w, c.Request, maxRegistration)
	var in *wire.Instance
	if err == nil {
		in, err = wire.DecodeInstance(body)
	}
	if err == nil {
		err = s.register(c.args[0], in, c.origin())
	}
	if err != nil {
		s.log.Warn("refused a registration", "app", fmt.Sprintf("%.80s", c.args[0]), "from", c.RemoteAddr, "error", err)
		refuse(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *Server) register(app string, in *wire.Instance, from origin) error {
	r, err := newRecord(in)
	if err != nil {
		return err
	}
	if in.App != strings.ToUpper(app) {
		return fmt.Errorf("app is %q, but the path says %.80q", in.App, app)
	}
	if err := s.store.register(r, from); err != nil {
		return err
	}
	if from == fromClient {
		s.log.Info("registered an instance", "app", in.App, "instance", in.ID, "status", in.Status)
	}
	s.replicate(from, task{key: in.Key(), action: actionRegister})
	return nil
}

func (s *Server) serveHeartbeat(w http.ResponseWriter, c call) {
	dirty, err := dirtyParameter(c)
	var newer *record
	if err == nil {
		newer, err = s.heartbeat(c.key(), dirty, c.origin())
	}
	if newer != nil {
		writeInstance(w, c, http.StatusConflict, newer)
	} else if err != nil {
		refuse(w, err)
	}
}

// heartbeat renews a lease. It returns the record if a peer needs it, having
// shown that its own is older.
func (s *Server) heartbeat(key wire.Key, dirty wire.Stamp, from origin) (newer *record, err error) {
	r := s.store.renew(key)
	if r == nil {
		s.noteRestart()
		return nil, errUnknown
	}
	s.replicate(from, task{key: key, action: actionHeartbeat})
	switch {
	case dirty > r.Dirty:
		return nil, errStale
	case dirty != 0 && dirty < r.Dirty && from == fromPeer:
		return r, nil
	}
	return nil, nil
}

func (s *Server) serveCancel(w http.ResponseWriter, c call) {
	dirty, err := dirtyParameter(c)
	if err == nil {
		err = s.cancel(c.key(), dirty, c.origin())
	}
	if err != nil {
		refuse(w, err)
	}
}

func (s *Server) cancel(key wire.Key, dirty wire.Stamp, from origin) error {
	if len(key.App) > wire.MaxName || len(key.ID) > wire.MaxName {
		return errUnknown
	}
	dirty, err := s.store.cancel(key, dirty, from)
	// Passed on even if unknown here: a peer may hold what this server has not
	// received yet.
	s.replicate(from, task{key: key, action: actionCancel, dirty: dirty})
	if err == nil && from == fromClient {
		s.log.Info("deregistered an instance", "app", key.App, "instance", key.ID)
	}
	return err
}

func (s *Server) serveOverride(w http.ResponseWriter, c call) {
	if err := s.override(c.key(), c.URL.Query().Get("value"), c.Method == http.MethodDelete, c.origin()); err != nil {
		refuse(w, err)
	}
}

func (s *Server) override(key wire.Key, value string, remove bool, from origin) error {
	status, ok := wire.ParseStatus(value)
	if !ok && (value != "" || !remove) {
		return fmt.Errorf("value is %.40q, and must be one of %s", value, strings.Join(wire.Statuses[:], ", "))
	}
	if err := s.store.override(key, status, remove); err != nil {
		return err
	}
	t := task{key: key, action: actionOverride, status: status}
	if remove {
		t.action = actionRemoveOverride
	}
	if from == fromClient {
		s.log.Info("changed a status override", "app", key.App, "instance", key.ID, "status", status, "removed", remove)
	}
	s.replicate(from, t)
	return nil
}

func (s *Server) serveMetadata(w http.ResponseWriter, c call) {
	// A semicolon is text to Eureka, and an error to net/url.
	query, err := url.ParseQuery(strings.ReplaceAll(c.URL.RawQuery, ";", "%3B"))
	if err == nil {
		pairs := wire.Metadata{}
		for key := range query {
			pairs[key] = query.Get(key)
		}
		err = s.store.annotate(c.key(), pairs)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	s.replicate(c.origin(), task{key: c.key(), action: actionRegister})
}

func dirtyParameter(c call) (wire.Stamp, error) {
	text := c.URL.Query().Get("lastDirtyTimestamp")
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("lastDirtyTimestamp is %.40q, not a number", text)
	}
	return wire.Stamp(n), nil
}

// readBody returns a request's body as UTF-8.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // not every writer has deadlines
	body := http.MaxBytesReader(w, r.Body, limit)
	if strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		z, err := gzip.NewReader(body)
		if err != nil {
			return nil, fmt.Errorf("the body is not gzip: %w", err)
		}
		body = http.MaxBytesReader(w, z, limit)
	}
	data, err := io.ReadAll(transform.NewReader(body, unicode.BOMOverride(transform.Nop)))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, fmt.Errorf("the body is %w: the limit is %d bytes", wire.ErrTooLarge, limit)
	}
	return data, err
}

func refuse(w http.ResponseWriter, err error) { http.Error(w, err.Error(), statusOf(err)) }

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, errUnknown), errors.Is(err, errStale):
		return http.StatusNotFound
	case errors.Is(err, wire.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errClosing):
		return http.StatusServiceUnavailable
	case errors.Is(err, errFull):
		return http.StatusInsufficientStorage
	}
	return http.StatusBadRequest
}
