package springkeys

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
)

func (k callKeys) compression() *client.Compression {
	r := k.Reader
	c := &client.Compression{Responses: Or(r, false, Bool, k.feignWide("compression.response.enabled")...)}
	least := Or(r, 2048, Int(0, 1<<30), k.feignWide("compression.request.min-request-size")...)
	types, listed := List(r, Text, k.feignWide("compression.request.mime-types")...)
	if !listed {
		types = []string{"text/xml", "application/xml", "application/json"}
	}
	if Or(r, false, Bool, k.feignWide("compression.request.enabled")...) {
		c.Requests, c.MinBytes, c.MediaTypes = true, int64(least), types
	}
	return c
}

func redirects(p configcenter.Property) (client.Redirects, error) {
	follow, err := p.Bool()
	if follow {
		return client.RedirectsToAnyHost, err
	}
	return client.NoRedirects, err
}

func headerValue(text string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New("a header cannot hold a control character")
	}
	return text, nil
}

// multiValued reads a map of lists from the service's own Feign block. The
// client merges it with that of the default block.
func (k callKeys) multiValued(key string, parse Parser[string]) url.Values {
	var values url.Values
	for _, prefix := range k.feignWide("client.config." + cmp.Or(k.name, k.defaultBlock) + "." + key) {
		for _, name := range k.Names(prefix) {
			items, _ := List(k.Reader, parse, prefix+"."+name)
			if len(items) == 0 || values.Has(name) {
				continue
			}
			if values == nil {
				values = url.Values{}
			}
			if strings.EqualFold(name, "User-Agent") { // a request has only one, which may hold commas
				items = []string{strings.Join(items, ", ")}
			}
			values[name] = items
		}
	}
	return values
}

// FeignClients returns the names that have Feign's settings.
func FeignClients(s *configcenter.Snapshot) []string {
	return newCallKeys(NewReader(s), false).feignClients()
}

func (k callKeys) feignClients() (found []string) {
	for _, prefix := range k.feignWide("client.config") {
		found = append(found, k.Names(prefix, "connect-timeout", "read-timeout", "logger-level", "decode404", "dismiss404",
			"default-request-headers", "default-query-parameters", "follow-redirects", "url")...)
	}
	return slices.DeleteFunc(found, func(name string) bool { return names.Fold(name) == names.Fold(k.defaultBlock) })
}
