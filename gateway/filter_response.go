package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/spring/javaregex"
)

func addResponseHeader(a *arguments) RouteFilter {
	edit := addValues
	if !a.flag(2, "override", true) {
		edit = addValuesIfBlank
	}
	return RouteFilter{Response: a.editHeader(responseHeader, edit)}
}

func setResponseHeader(a *arguments) RouteFilter {
	return RouteFilter{Response: a.editHeader(responseHeader, setValues)}
}

func removeResponseHeader(a *arguments) RouteFilter {
	name := a.header(0, "name", "")
	return RouteFilter{Response: func(x *Exchange) error {
		delete(x.Response.Header, name)
		return nil
	}}
}

func rewriteResponseHeader(a *arguments) RouteFilter {
	name, r := a.header(0, "name", ""), a.replacer(1)
	if r != nil && !httpguts.ValidHeaderFieldValue(r.Text()) {
		a.failf("the replacement has a character that a header cannot hold")
	}
	if !a.settable(name) {
		return RouteFilter{}
	}
	return RouteFilter{Response: func(x *Exchange) error {
		if values := slices.Clone(x.Response.Header[name]); values != nil {
			for i, value := range values {
				values[i] = r.Replace(value)
			}
			x.Response.Header[name] = values
		}
		return nil
	}}
}

var (
	// absoluteLocation captures a URL's scheme, the version that starts its path, and the rest.
	absoluteLocation = regexp.MustCompile(`^([^:/]+)://[^:/]+(?::\d+)?(/v\d+)?(/.*)$`)
	versionedPath    = regexp.MustCompile(`^/v\d+/`)
)

func rewriteLocationResponseHeader(a *arguments) RouteFilter {
	strip := a.choice(0, "stripVersion", "AS_IN_REQUEST NEVER_STRIP ALWAYS_STRIP")
	name, host := a.header(1, "locationHeaderName", "Location"), a.text(2, "hostValue", "")
	schemes, err := javaregex.Compile(a.text(3, "protocols protocolsRegex", "https?|ftps?"))
	a.check(err)
	earlier, sent := len(a.route.paths), a.host // it sees the request as the filters before it have left it
	return RouteFilter{Response: func(x *Exchange) error {
		m := absoluteLocation.FindStringSubmatch(x.Response.Header.Get(name))
		if m == nil || !schemes.MatchString(m[1]) {
			return nil
		}
		if strip == "ALWAYS_STRIP" || strip == "AS_IN_REQUEST" && !versionedPath.MatchString(x.pathAfter(earlier, rawPath(x.Request.URL))) {
			m[2] = ""
		}
		seen := x.Request.Host
		if sent != nil {
			seen = sent.expand(x)
		}
		x.Response.Header.Set(name, m[1]+"://"+cmp.Or(host, seen)+m[2]+m[3])
		return nil
	}}
}

func dedupeResponseHeader(a *arguments) RouteFilter {
	headers := strings.Fields(a.required(0, "name"))
	for i, name := range headers {
		headers[i] = a.headerName(name)
	}
	strategy := a.choice(1, "strategy", "RETAIN_FIRST RETAIN_LAST RETAIN_UNIQUE")
	return RouteFilter{Response: func(x *Exchange) error {
		for _, name := range headers {
			// The gateway's own values, such as those for CORS, are sent before the response's.
			own, values := x.Header()[name], x.Response.Header[name]
			if len(own)+len(values) > 1 {
				delete(x.Header(), name)
				x.Response.Header[name] = retain(strategy, slices.Concat(own, values))
			}
		}
		return nil
	}}
}

func retain(strategy string, values []string) []string {
	switch strategy {
	case "RETAIN_FIRST":
		return values[:1]
	case "RETAIN_LAST":
		return values[len(values)-1:]
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(values, func(value string) (repeated bool) {
		repeated, seen[value] = seen[value], true
		return repeated
	})
}

// securityHeaders are those of SecureHeaders, with the argument that replaces each
// value. The last is sent only if it is enabled.
var securityHeaders = []struct{ name, argument, value string }{
	{"X-Xss-Protection", "xssProtectionHeader", "1 ; mode=block"},
	{"Strict-Transport-Security", "strictTransportSecurity", "max-age=631138519"},
	{"X-Frame-Options", "frameOptions", "DENY"},
	{"X-Content-Type-Options", "contentTypeOptions", "nosniff"},
	{"Referrer-Policy", "referrerPolicy", "no-referrer"},
	{"Content-Security-Policy", "contentSecurityPolicy", "default-src 'self' https:; font-src 'self' https: data:; " +
		"img-src 'self' https: data:; object-src 'none'; script-src https:; style-src 'self' https: 'unsafe-inline'"},
	{"X-Download-Options", "downloadOptions", "noopen"},
	{"X-Permitted-Cross-Domain-Policies", "permittedCrossDomainPolicies", "none"},
	{"Permissions-Policy", "permissionsPolicy", "accelerometer=(), ambient-light-sensor=(), autoplay=(), battery=(), camera=(), " +
		"cross-origin-isolated=(), display-capture=(), document-domain=(), encrypted-media=(), execution-while-not-rendered=(), " +
		"execution-while-out-of-viewport=(), fullscreen=(), geolocation=(), gyroscope=(), keyboard-map=(), magnetometer=(), " +
		"microphone=(), midi=(), navigation-override=(), payment=(), picture-in-picture=(), publickey-credentials-get=(), " +
		"screen-wake-lock=(), sync-xhr=(), usb=(), web-share=(), xr-spatial-tracking=()"},
}

func secureHeaders(a *arguments) RouteFilter {
	enabled, disabled := strings.Join(a.list(named, "enable", ""), " "), strings.Join(a.list(named, "disable", ""), " ")
	headers := http.Header{}
	for i, h := range securityHeaders {
		value := a.text(named, h.argument+" "+strings.TrimSuffix(h.argument, "Header")+"HeaderValue", h.value)
		if !httpguts.ValidHeaderFieldValue(value) {
			a.failf("%s has a character that a header cannot hold", h.argument)
		}
		if (i < len(securityHeaders)-1 || isOneOf(h.name, enabled)) && !isOneOf(h.name, disabled) {
			headers[h.name] = []string{value}
		}
	}
	if a.secureHeaders == nil {
		a.secureHeaders = headers
	}
	return RouteFilter{Response: func(x *Exchange) error {
		for name, values := range headers {
			if x.Response.Header[name] == nil {
				x.Response.Header[name] = values
			}
		}
		return nil
	}}
}

func setStatus(a *arguments) RouteFilter {
	status, report := a.status(0, "status statusCode", 0), a.text(named, "originalStatusHeaderName", "")
	if report != "" {
		report = a.headerName(report)
	}
	return RouteFilter{Response: func(x *Exchange) error {
		resp := x.Response
		if resp.StatusCode == http.StatusSwitchingProtocols {
			return nil
		}
		if report != "" {
			resp.Header.Set(report, fmt.Sprintf("[%d]", resp.StatusCode))
		}
		resp.StatusCode = status
		if status == http.StatusNoContent || status == http.StatusNotModified {
			resp.Body, resp.ContentLength = http.NoBody, 0
		}
		return nil
	}}
}

func redirectTo(a *arguments) RouteFilter {
	status, location := a.status(0, "status", 0), a.required(1, "url uri")
	withQuery := a.flag(2, "includeRequestParams", false)
	if _, err := url.Parse(location); err != nil || strings.ContainsAny(location, "{}"+whiteSpace) {
		a.failf("the URL is not valid")
	}
	if status/100 != 3 {
		a.failf("the status must be from 300 to 399")
	}
	base, fragment, hasFragment := strings.Cut(location, "#")
	if hasFragment {
		fragment = "#" + fragment
	}
	separator := "?"
	if strings.Contains(base, "?") {
		separator = "&"
	}
	secure := a.secureHeaders
	return RouteFilter{Request: func(x *Exchange) error {
		to := location
		if query := x.Outbound.URL.RawQuery; withQuery && query != "" {
			to = base + separator + query + fragment
		}
		x.Respond(Reply{Status: status, Header: secure})
		x.Response.Header.Set("Location", to)
		return nil
	}}
}
