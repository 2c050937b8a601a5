package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// framingHeaders describe one connection or one message's length, so no filter may set them.
const framingHeaders = "Connection Content-Length Keep-Alive TE Trailer Transfer-Encoding Upgrade"

// settable reports whether a filter may set the header, and otherwise adds a note.
func (a *arguments) settable(name string) bool {
	if isOneOf(name, framingHeaders) {
		a.note("it has no effect, since the gateway sets " + name + " itself")
		return false
	}
	return true
}

// A headerEdit returns a header's values, given the present ones and those of a
// filter. It changes neither, since they are shared.
type headerEdit func(present, own []string) []string

func setValues(_, own []string) []string { return own }

func addValues(present, own []string) []string {
	if len(present) == 0 {
		return own
	}
	return slices.Concat(present, own)
}

func addValuesIfBlank(present, own []string) []string {
	if isBlank(present) {
		return addValues(present, own)
	}
	return present
}

func isBlank(values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) != "" })
}

func requestHeader(x *Exchange) http.Header  { return x.Outbound.Header }
func responseHeader(x *Exchange) http.Header { return x.Response.Header }

// editHeader reads the arguments name and value. It returns nil if no filter may set that header.
func (a *arguments) editHeader(of func(*Exchange) http.Header, edit headerEdit) Filter {
	name, value := a.header(0, "name", ""), a.template(a.required(1, "value values"), inHeader)
	if !a.settable(name) {
		return nil
	}
	return func(x *Exchange) error {
		own, err := value.headerValues(x)
		if err == nil {
			h := of(x)
			h[name] = edit(h[name], own)
		}
		return err
	}
}

func addRequestHeader(a *arguments) RouteFilter {
	if a.header(0, "name", "") == "Host" {
		a.failf("a request has only one Host; use SetRequestHostHeader")
	}
	return RouteFilter{Request: a.editHeader(requestHeader, addValues)}
}

func setRequestHeader(a *arguments) RouteFilter {
	if a.header(0, "name", "") != "Host" {
		return RouteFilter{Request: a.editHeader(requestHeader, setValues)}
	}
	host := a.required(1, "value")
	if !a.own["preservehostheader"] && !a.preservesHost {
		a.note("as in Spring, it does not set Host without PreserveHostHeader; use SetRequestHostHeader")
		return RouteFilter{}
	}
	return a.setHost(host)
}

func setRequestHostHeader(a *arguments) RouteFilter { return a.setHost(a.required(0, "host")) }

func (a *arguments) setHost(text string) RouteFilter {
	host := a.template(text, inHeader)
	if !httpguts.ValidHostHeader(host.expand(new(Exchange))) {
		a.failf("%q is not a host", text)
	}
	a.host = host
	return RouteFilter{Request: func(x *Exchange) error {
		if x.Outbound.Host = host.expand(x); !httpguts.ValidHostHeader(x.Outbound.Host) {
			return errBadVariable
		}
		return nil
	}}
}

func preserveHostHeader(a *arguments) RouteFilter {
	a.preservesHost = true
	return RouteFilter{Request: func(x *Exchange) error {
		if x.Outbound.Host == "" {
			x.Outbound.Host = x.Request.Host
		}
		return nil
	}}
}

func addRequestHeadersIfNotPresent(a *arguments) RouteFilter {
	headers := map[string][]*template{}
	for _, pair := range a.rest() {
		name, value, ok := strings.Cut(pair, ":")
		if !ok {
			a.failf("each argument must have the form Name:value")
			continue
		}
		if name = a.headerName(strings.TrimSpace(name)); name != "Host" && a.settable(name) {
			headers[name] = append(headers[name], a.template(strings.TrimSpace(value), inHeader))
		}
	}
	return RouteFilter{Request: func(x *Exchange) error {
		h := x.Outbound.Header
		for name, values := range headers {
			if !isBlank(h[name]) {
				continue
			}
			for _, value := range values {
				own, err := value.headerValues(x)
				if err != nil {
					return err
				}
				h[name] = addValues(h[name], own)
			}
		}
		return nil
	}}
}

func mapRequestHeader(a *arguments) RouteFilter {
	from, to := a.header(0, "fromHeader", ""), a.header(1, "toHeader", "")
	if to == "Host" {
		a.failf("a request has only one Host; use SetRequestHostHeader")
	}
	if !a.settable(to) {
		return RouteFilter{}
	}
	return RouteFilter{Request: func(x *Exchange) error {
		h := x.Outbound.Header
		values := h[from]
		if from == "Host" {
			values = []string{x.Request.Host}
		}
		if len(values) > 0 {
			h[to] = addValues(h[to], values)
		}
		return nil
	}}
}

// removeRequestHeader also removes the spellings that some backends read as the same name.
func removeRequestHeader(a *arguments) RouteFilter {
	folded := foldHeader(a.header(0, "name", ""))
	return RouteFilter{Request: func(x *Exchange) error {
		for name := range x.Outbound.Header {
			if len(name) == len(folded) && foldHeader(name) == folded {
				delete(x.Outbound.Header, name)
			}
		}
		return nil
	}}
}

// tokenRelay passes on a bearer token that the gateway has verified, even if it has been removed.
func tokenRelay(a *arguments) RouteFilter {
	if a.text(0, "name clientRegistrationId", "") != "" {
		a.failf("the gateway gets no tokens of its own, and can relay only the client's; remove the client registration")
	}
	return RouteFilter{Request: func(x *Exchange) error {
		if values := x.Request.Header["Authorization"]; x.Identity != nil && x.Identity.Claims != nil && len(values) > 0 {
			x.Outbound.Header["Authorization"] = slices.Clip(values)
		}
		return nil
	}}
}

// requestSize also limits a body of unknown length.
func requestSize(a *arguments) RouteFilter {
	limit, rt := a.size(0, "maxSize", 5_000_000), a.route
	if current := cmp.Or(rt.maxStreamBytes, rt.maxBodyBytes); current < 0 || limit < current {
		rt.maxStreamBytes = limit
	}
	return RouteFilter{Request: func(x *Exchange) error {
		if size := x.Request.ContentLength; size > limit {
			x.Header().Set("Errormessage", fmt.Sprintf("Request size is larger than permissible limit. Request size is %s where permissible limit is %s",
				decimalSize(size), decimalSize(limit)))
			return errLargeBody
		}
		return nil
	}}
}

func decimalSize(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n, " B")
	}
	size, unit := float64(n)/1000, 0
	for ; size >= 1000; size /= 1000 {
		unit++
	}
	return fmt.Sprintf("%.1f %cB", size, "kMGTPE"[unit])
}

// requestHeaderSize limits each header, with its name and all its values.
func requestHeaderSize(a *arguments) RouteFilter {
	limit, report := a.size(0, "maxSize", 16_000), a.header(1, "errorHeaderName", "errorMessage")
	return RouteFilter{Request: func(x *Exchange) error {
		var large map[string]int
		for name, values := range x.Outbound.Header {
			size := len(name)
			for _, value := range values {
				size += len(value)
			}
			if int64(size) <= limit {
				continue
			}
			if large == nil {
				large = map[string]int{}
			}
			large[name] = size
		}
		if large == nil {
			return nil
		}
		first := slices.Min(slices.Collect(maps.Keys(large)))
		x.Header().Set(report, fmt.Sprintf("Request Header/s size is larger than permissible limit (%dB). Request Header/s size for '%.100s' is %dB.", limit, first, large[first]))
		return errLargeHeader
	}}
}
