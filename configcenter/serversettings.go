package configcenter

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

// serverSettings is how to reach the config server.
type serverSettings struct {
	urls    []*url.URL
	service string // to find by discovery, in place of urls

	imported bool

	name               string
	profiles           string // empty for those of the request
	labels             []string
	username, password string
	header             http.Header

	connectTimeout, readTimeout time.Duration

	required bool // the service cannot start without it
	retry    retry
}

// profilesFor returns the profiles to ask for, as they appear in the URL.
func (s *serverSettings) profilesFor(active []string) string {
	return cmp.Or(s.profiles, strings.Join(orDefault(active), ","))
}

// retry is how a required source is tried at start.
type retry struct {
	attempts      int64
	pause, atMost time.Duration
	multiplier    float64
}

// readServerSettings returns those of an imported server, or for a zero Import those
// of bootstrap mode. It returns nil if that server is not in use.
func readServerSettings(s *Snapshot, i Import, application string) (*serverSettings, error) {
	const prefix = "spring.cloud.config."
	k := keyReader{s: s}
	if !k.flag(prefix+"enabled", true) {
		return nil, k.err
	}
	set := &serverSettings{header: http.Header{}, imported: i.Scheme != "", urls: parseURLs(&k, i.Property, i.Location)}
	set.required = set.imported && !i.Optional
	tuning := &k
	if len(set.urls) > 0 && set.urls[0].RawQuery != "" {
		tuning = &keyReader{s: importParameters(s, i.Property, set.urls[0].Query())}
	}
	if len(set.urls) == 0 {
		for _, p := range k.list(prefix + "uri") {
			set.urls = append(set.urls, parseURLs(&k, p, p.Value)...)
		}
	}
	switch {
	case k.flag(prefix+"discovery.enabled", false):
		set.service = k.text(prefix+"discovery.service-id", "configserver")
	case len(set.urls) == 0 && set.imported:
		set.urls = []*url.URL{{Scheme: "http", Host: "localhost:8888"}}
	case len(set.urls) == 0:
		return nil, k.err
	}
	set.name = strings.Join(k.strings(prefix+"name", application), ",")
	set.profiles = strings.Join(k.strings(prefix+"profile"), ",")
	// After an import, Spring takes the default values for no value.
	if set.imported && set.name == "application" {
		set.name = application
	}
	if set.imported && set.profiles == defaultProfile {
		set.profiles = ""
	}
	set.labels = k.strings(prefix+"label", "")
	set.username, set.password = k.text(prefix+"username", ""), k.text(prefix+"password", "")
	var headers map[string]string
	k.fail(s.Decode(prefix+"headers", &headers))
	for name, value := range headers {
		set.header.Set(strings.ReplaceAll(name, ".", "-"), value)
	}
	if token := k.text(prefix+"token", ""); token != "" {
		set.header.Set("X-Config-Token", token)
	}
	set.connectTimeout = cmp.Or(k.duration(prefix+"request-connect-timeout", 0), 10*time.Second)
	set.readTimeout = cmp.Or(k.duration(prefix+"request-read-timeout", 0), time.Minute)
	if tuning.flag(prefix+"fail-fast", false) {
		set.required = true
		set.retry = retry{
			attempts:   readKey(tuning, prefix+"retry.max-attempts", 6, Property.Int),
			pause:      tuning.duration(prefix+"retry.initial-interval", time.Second),
			atMost:     tuning.duration(prefix+"retry.max-interval", 2*time.Second),
			multiplier: max(1, readKey(tuning, prefix+"retry.multiplier", 1.1, Property.Float)),
		}
	}
	return set, cmp.Or(k.err, tuning.err)
}

// importParameters returns the config server's keys, overridden by the query
// of an imported URL.
func importParameters(s *Snapshot, p Property, query url.Values) *Snapshot {
	var keys, parameters Layer
	for key := range s.All("spring.cloud.config") {
		keys.Properties = append(keys.Properties, key)
	}
	for name := range query {
		p.Key, p.Value, p.Secret = "spring.cloud.config.retry."+name, query.Get(name), false
		if name == "fail-fast" {
			p.Key = "spring.cloud.config.fail-fast"
		}
		parameters.Properties = append(parameters.Properties, p)
	}
	var environ []string
	for _, v := range s.env.all {
		environ = append(environ, v.name+"="+v.Value)
	}
	return inputs{layers: []Layer{keys}, env: readEnvironment(environ), flags: []Layer{parameters}}.build()
}

func parseURLs(k *keyReader, p Property, list string) []*url.URL {
	var urls []*url.URL
	for _, text := range props.SplitList(list) {
		u, ok := parseServerURL(text)
		if !ok {
			// The text is not quoted, since no password can be found in a broken URL.
			k.fail(p.Errorf("expected a URL such as http://host:8888, with special characters of a password percent-encoded"))
			return nil
		}
		urls = append(urls, u)
	}
	return urls
}

func parseServerURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.Contains(u.Path+u.Fragment, "@")
}
