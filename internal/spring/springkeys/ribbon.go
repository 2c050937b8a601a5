package springkeys

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry/static"
)

// Client reads how services are called: Ribbon's keys, LoadBalancer's, Feign's, and
// ours under virga.client. rules holds the balancing rules that the program has registered.
func Client(r *Reader, rules map[string]lb.Chooser) client.Settings {
	return newCallKeys(r, false).settings(rules)
}

// GatewayClient is Client without Feign's keys, which Zuul ignores.
func GatewayClient(r *Reader, rules map[string]lb.Chooser) client.Settings {
	return withHTTPClient(r, newCallKeys(r, true).settings(rules))
}

const longestTimeout = 24 * time.Hour

// callKeys spells the keys of one service, or with no name those of all.
type callKeys struct {
	*Reader
	name          string
	feignPrefixes []string
	defaultBlock  string
	loaded        *loadedTLS
}

// ribbon, feign and ours return the service's own key and then the global one.

func (k callKeys) ribbon(key string) []string {
	return k.scoped(k.name+".ribbon."+key, "ribbon."+key)
}

func (k callKeys) ours(key string) []string {
	return k.scoped("virga.client.services."+k.name+"."+key, "virga.client."+key)
}

func (k callKeys) feign(keys ...string) (all []string) {
	for _, block := range k.scoped(k.name, k.defaultBlock) {
		for _, key := range keys {
			all = append(all, k.feignWide("client.config."+block+"."+key)...)
		}
	}
	return all
}

// As in Spring, even Feign's default block outranks a service's Ribbon keys.

func (k callKeys) connectTimeout() []string {
	return slices.Concat(k.feign("connect-timeout"), k.ribbon("ConnectTimeout"))
}

func (k callKeys) readTimeout() []string {
	return slices.Concat(k.feign("read-timeout"), k.ribbon("ReadTimeout"))
}

func (k callKeys) sameInstance() []string {
	return k.retryKeys("max-retries-on-same-service-instance", "MaxAutoRetries")
}

func (k callKeys) nextInstance() []string {
	return k.retryKeys("max-retries-on-next-service-instance", "MaxAutoRetriesNextServer")
}

func (k callKeys) allMethods() []string {
	return k.retryKeys("retry-on-all-operations", "OkToRetryOnAllOperations")
}

// retryKeys returns a setting's keys in both spellings. A service's key beats a
// global one, and at each level LoadBalancer's beats Ribbon's.
func (k callKeys) retryKeys(loadBalancer, ribbon string) (all []string) {
	older := k.ribbon(ribbon)
	for i, key := range k.loadBalancer("retry." + loadBalancer) {
		all = append(all, key, older[i])
	}
	return all
}

func (k callKeys) feignWide(key string) (all []string) {
	for _, prefix := range k.feignPrefixes {
		all = append(all, prefix+key)
	}
	return all
}

func (k callKeys) scoped(own, global string) []string {
	if k.name == "" {
		return []string{global}
	}
	return []string{own, global}
}

func newCallKeys(r *Reader, edge bool) callKeys {
	k := callKeys{Reader: r, loaded: newLoadedTLS()}
	if !edge {
		k.feignPrefixes = []string{"spring.cloud.openfeign.", "feign."}
	}
	k.defaultBlock = Or(r, "default", Text, k.feignWide("client.default-config")...)
	return k
}

func (k callKeys) settings(rules map[string]lb.Chooser) client.Settings {
	r := k.Reader
	before := len(r.errs)

	s := client.Settings{Default: k.service(rules), Services: map[string]client.Service{}, DisableFastPath: !fastPath(r)}
	for _, k.name = range k.serviceNames() {
		s.Services[k.name] = k.service(rules)
	}
	if len(r.errs) == before {
		r.Fail(s.Validate())
	}
	return s
}

// serviceNames returns the services that have keys of their own, in one
// spelling each.
func (k callKeys) serviceNames() []string {
	found := slices.Concat(
		slices.DeleteFunc(k.Names("", "ribbon"), func(name string) bool {
			// These have a ribbon branch, and are no services.
			return slices.Contains([]string{"zuul", "springcloud", "springcloudloadbalancer", "springcloudconsul"}, names.Fold(name))
		}),
		k.Names("virga.client.services", "retry", "hedge", "tls", "max-response-size"),
		BalancedServices(k.Reader),
		k.loadBalancerServices(),
		k.Names(serviceClients, "ssl.bundle"),
		k.feignClients(),
	)
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(found, func(name string) bool {
		defer func() { seen[names.Fold(name)] = true }()
		return seen[names.Fold(name)]
	})
}

func (k callKeys) service(rules map[string]lb.Chooser) client.Service {
	r := k.Reader
	s := client.Service{
		Servers:     k.servers(),
		Affinity:    k.affinity(),
		HealthCheck: k.healthCheck(),
		Compression: k.compression(),
		Retry:       k.retry(),
		Hedge:       k.hedge(),
		TLS:         k.tls(),
		Balancer:    new(Balancer(r, k.name, rules)),
		Secure:      Opt(r, Bool, k.ribbon("IsSecure")...),

		Breaker:   Opt(r, Bool, slices.Concat(k.feignWide("circuitbreaker.enabled"), k.feignWide("hystrix.enabled"))...),
		Decode404: Opt(r, Bool, k.feign("dismiss404", "decode404")...),
		Log: Opt(r, OneOf(map[string]bool{"NONE": false, "BASIC": true, "HEADERS": true, "FULL": true}),
			k.feign("logger-level")...),
		Header: http.Header(k.multiValued("default-request-headers", From(headerValue))),
		Query:  k.multiValued("default-query-parameters", Text),
	}
	Set(r, &s.ConnectTimeout, socketTimeout, k.connectTimeout()...)
	Set(r, &s.ReadTimeout, socketTimeout, k.readTimeout()...)
	Set(r, &s.IdleTimeout, within(time.Millisecond), k.ribbon("ConnIdleEvictTimeMilliSeconds")...)
	Set(r, &s.MaxConnections, Int(1, 1<<20),
		slices.Concat(k.feignWide("httpclient.max-connections-per-route"), k.ribbon("MaxConnectionsPerHost"))...)
	Set(r, &s.MaxResponseBytes, Size, k.ours("max-response-size")...)
	Set(r, &s.Redirects, redirects,
		slices.Concat(k.feign("follow-redirects"), k.feignWide("httpclient.follow-redirects"), k.ribbon("FollowRedirects"))...)
	k.acceptWhatIsDone()
	if k.name != "" {
		s.Instances = k.simpleInstances()
		s.DiscoveryFirst = len(s.Instances) > 0 && Or(r, 0, Int(math.MinInt32, math.MaxInt32), simpleClient+"order") >= 0
		Set(r, &s.URL, From(fixedURL), k.feignWide("client.config."+k.name+".url")...)
	}
	if len(s.Servers)+len(s.Instances) > 0 {
		Set(r, &s.DNSInterval, within(time.Millisecond), k.ribbon("ServerListRefreshInterval")...)
	}
	return s
}

// socketTimeout reads a timeout for which, as in Java, 0 means no limit.
func socketTimeout(p configcenter.Property) (time.Duration, error) {
	d, err := Duration(time.Millisecond, 0)(p)
	if d == 0 || d > longestTimeout {
		d = longestTimeout
	}
	return d, err
}

// within reads a duration from least to a day. A bare number is milliseconds.
func within(least time.Duration) Parser[time.Duration] {
	return func(p configcenter.Property) (time.Duration, error) {
		d, err := Duration(time.Millisecond, least)(p)
		if err == nil && d > longestTimeout {
			err = p.Errorf("%v is more than %v", d, longestTimeout)
		}
		return d, err
	}
}

// fixedURL takes a URL without a scheme for http, as Feign does.
func fixedURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	err := client.Settings{Services: map[string]client.Service{"": {URL: text}}}.Validate()
	return text, errors.Unwrap(err)
}

// servers returns the service's own list. The global one is the Default's, where
// it gives way to a registry.
func (k callKeys) servers() []string {
	servers, _ := List(k.Reader, From(func(entry string) (string, error) {
		_, err := static.Parse(k.name, entry)
		return entry, err
	}), k.ribbon("listOfServers")[0])
	servers = slices.DeleteFunc(servers, func(entry string) bool { return strings.TrimSpace(entry) == "" })
	if len(servers) == 0 {
		return nil
	}
	// What Ribbon needs to be told before it will use the list.
	k.Accept(slices.Concat(k.ribbon("eureka.enabled"), k.ribbon("NIWSServerListClassName"))...)
	return servers
}

func (k callKeys) retry() *client.Retry {
	r, retry := k.Reader, client.DefaultRetry()
	Set(r, &retry.SameInstance, Int(0, 100), k.sameInstance()...)
	Set(r, &retry.NextInstance, Int(0, 100), k.nextInstance()...)
	Set(r, &retry.AllMethods, Bool, k.allMethods()...)
	retry.Statuses, _ = List(r, Int(300, 599), k.retryKeys("retryable-status-codes", "retryableStatusCodes")...)
	if !Or(r, true, Bool, k.loadBalancer("retry.enabled")...) {
		retry.SameInstance, retry.NextInstance, retry.AllMethods, retry.Statuses = 0, 0, false, nil
	}
	k.backoff(&retry)
	Set(r, &retry.BudgetPercent, Int(0, 10_000), k.ours("retry.budget-percent")...)
	Set(r, &retry.BudgetMinimum, Int(0, 1<<30), k.ours("retry.budget-minimum")...)
	Set(r, &retry.Backoff, within(0), k.ours("retry.backoff")...)
	retry.MaxBackoff = max(retry.MaxBackoff, retry.Backoff)
	if Set(r, &retry.MaxBackoff, within(0), k.ours("retry.max-backoff")...) {
		retry.Backoff = min(retry.Backoff, retry.MaxBackoff)
	}
	return &retry
}

func (k callKeys) hedge() *client.Hedge {
	return &client.Hedge{
		Enabled:    Or(k.Reader, false, Bool, k.ours("hedge.enabled")...),
		Delay:      Or(k.Reader, 0, within(0), k.ours("hedge.delay")...),
		Percentile: Or(k.Reader, 0, Float(50, 99.99), k.ours("hedge.percentile")...),
	}
}
