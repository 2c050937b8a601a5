package gateway

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/httpurl"
)

// setTarget decides where the route's requests go.
func (b *builder) setTarget() error {
	r, rt := b.source, b.route
	if r.URL == "" {
		return b.setService("Service", cmp.Or(r.Service, r.ID))
	}
	rt.Location, rt.key = r.URL, names.Fold(r.ID)
	if rt.Local = strings.HasPrefix(r.URL, forwardScheme); rt.Local {
		rt.headers = b.config.commonHeaders // cookies and credentials do not leave the gateway
		if g := b.config.gateway; g != nil && g.local == nil {
			return b.fail("URL", ErrNoLocalHandler)
		}
	}
	if r.Predicates != nil {
		return b.setURI(r.URL)
	}
	var err error
	if rt.url, err = parseURL(r.URL); err != nil {
		return b.fail("URL", err)
	}
	rt.base = strings.TrimRight(rawPath(rt.url), "/")
	if _, ok := readPath(nil, rt.base+"/"); !ok || rt.url.RawQuery != "" || rt.url.Fragment != "" {
		return b.fail("URL", errors.New("it must have no query, fragment or dot segment"))
	}
	return nil
}

func (b *builder) setService(field, service string) error {
	if !isServiceName(service) {
		return b.fail(field, errors.New("a service's name has only letters, digits, dots, dashes and underscores"))
	}
	b.route.service, b.route.Location, b.route.key = service, service, names.Fold(service)
	return nil
}

// setURI reads the target of a route with predicates.
func (b *builder) setURI(uri string) error {
	rt := b.route
	scheme, rest, _ := strings.Cut(uri, ":")
	balanced := strings.EqualFold(scheme, "lb")
	if balanced && !strings.HasPrefix(rest, "/") {
		scheme, rest, _ = strings.Cut(rest, ":")
	}
	switch strings.ToLower(scheme) {
	case "no":
		rt.noOp = true
		return nil
	case "forward":
		path, err := b.forwardPath(uri)
		if err != nil {
			return b.fail("URL", err)
		}
		rt.paths = append(rt.paths, func(x *Exchange, _ string) string { return path.expand(x) })
		return nil
	case "lb", "http", "ws":
		scheme = "http"
	case "https", "wss":
		scheme = "https"
	default:
		return b.fail("URL", errors.New("want a URI such as lb://service, http://host:8080, forward:/path or no://op"))
	}
	u, err := httpurl.Parse(scheme + ":" + rest)
	if err != nil {
		return b.fail("URL", err)
	}
	if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		rt.Notes = append(rt.Notes, "only the scheme, host and port of its URI are used; PrefixPath adds a path")
	}
	if !balanced {
		rt.url = u
		return nil
	}
	b.policy().Secure = scheme == "https"
	return b.setService("URL", u.Hostname())
}

// forwardPath compiles the path of a forward: URI.
func (b *builder) forwardPath(uri string) (*template, error) {
	path, ok := strings.CutPrefix(uri, forwardScheme)
	if !ok || !strings.HasPrefix(path, "/") {
		return nil, errForwardPath
	}
	if authority, ok := strings.CutPrefix(path, "//"); ok {
		_, path, _ = strings.Cut(authority, "/")
		path = "/" + path
	}
	path, _, _ = strings.Cut(path, "?") // as in Spring, the request keeps its query
	return b.template(strings.NewReplacer("%7B", "{", "%7D", "}").Replace(path), inPath)
}

var errForwardPath = errors.New("want a path after forward:, such as forward:/login")

// parseURL keeps the URL out of its errors, since it may hold a password.
func parseURL(text string) (*url.URL, error) {
	if !strings.HasPrefix(text, forwardScheme) {
		return httpurl.Parse(text)
	}
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || u.Host != "" || u.User != nil {
		return nil, errForwardPath
	}
	return u, nil
}
