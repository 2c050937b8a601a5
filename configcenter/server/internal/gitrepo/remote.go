package gitrepo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// A remote is the far end of a clone.
type remote interface {
	// connect starts a session, which ends with ctx at the latest.
	connect(ctx context.Context) (session, *packp.AdvRefs, error)
	close()
}

type session interface {
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// ParseURI reads a path, or a file, http, https, ssh or scp-like URI. Its
// errors do not quote the URI, which may hold a password.
func ParseURI(uri string) (*transport.Endpoint, error) {
	if path, ok := strings.CutPrefix(uri, "file:"); ok {
		if unescaped, err := url.PathUnescape(path); err == nil {
			path = unescaped
		}
		path = strings.TrimPrefix(path, "//")
		if len(path) > 1 && filepath.VolumeName(path[1:]) != "" {
			path = path[1:] // file:///C:/repo
		}
		path, err := filepath.Abs(path)
		return &transport.Endpoint{Protocol: "file", Path: path}, err
	}
	ep, err := transport.NewEndpoint(uri)
	switch {
	case err != nil || uri == "":
		return nil, errors.New("the git URI is malformed")
	case ep.Protocol != "file" && ep.Protocol != "http" && ep.Protocol != "https" && ep.Protocol != "ssh":
		return nil, fmt.Errorf("the git URI's scheme is %s, not file, http, https or ssh", ep.Protocol)
	}
	return ep, nil
}

// Redact returns uri without the credentials that it may hold.
func Redact(uri string) string {
	if u, err := url.Parse(uri); err == nil && u.User != nil {
		u.User = nil
		uri = u.String()
	}
	return strings.TrimSuffix(uri, "/")
}

func newRemote(ep *transport.Endpoint, s Settings) (remote, error) {
	if s.Username != "" {
		ep.User = s.Username
	}
	if s.Password != "" {
		ep.Password = s.Password
	}
	if ep.Protocol == "ssh" {
		return newSSHRemote(ep, s)
	}
	return newHTTPRemote(ep, s)
}

type httpRemote struct {
	endpoint transport.Endpoint
	auth     transport.AuthMethod
	client   *http.Client
}

func newHTTPRemote(ep *transport.Endpoint, s Settings) (*httpRemote, error) {
	files, err := tlsfiles.Load(tlsfiles.Sources{Authorities: s.CAFile}, nil)
	if err != nil {
		return nil, err
	}
	r := &httpRemote{endpoint: *ep, client: &http.Client{Transport: files.Transport(&http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: s.SkipTLSVerify}, IdleConnTimeout: time.Minute,
	})}}
	// Out of the URL, credentials stay out of errors.
	r.endpoint.User, r.endpoint.Password = "", ""
	r.endpoint.Path = strings.TrimSuffix(ep.Path, "/")
	if ep.User != "" || ep.Password != "" {
		r.auth = &githttp.BasicAuth{Username: ep.User, Password: ep.Password}
	}
	return r, nil
}

func (r *httpRemote) connect(ctx context.Context) (session, *packp.AdvRefs, error) {
	endpoint := r.endpoint // a redirect changes it
	s, err := githttp.NewClient(r.client).NewUploadPackSession(&endpoint, r.auth)
	if err != nil {
		return nil, nil, err
	}
	offer, err := s.AdvertisedReferencesContext(ctx)
	// These errors come with a whole page from the server attached.
	switch {
	case errors.Is(err, transport.ErrRepositoryNotFound):
		err = ErrNoRepository
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		err = errors.New("credentials are missing or refused")
	}
	return s, offer, err
}

func (r *httpRemote) close() { r.client.CloseIdleConnections() }
