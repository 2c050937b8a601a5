package check

import (
	"strings"
	"sync"
)

// An advice is what to say of some of Spring's keys that virga does not read.
// They are rightly spelt, so no other key is suggested for them.
type advice struct {
	// keys are patterns, with spaces between. One that starts with ribbon. also
	// stands for a service's own key, and one with feign. for OpenFeign's.
	keys     string
	why, fix string
	// ifOn means that false asks for what virga does anyway.
	ifOn bool
	// matters makes a key outside Spring Cloud a warning, since callers would notice.
	matters bool
}

const (
	feignBlock  = "feign.client.config.*."
	hystrixEach = "hystrix.command.*."
)

var advices = []advice{
	{keys: "ribbon.eager-load.** zuul.ribbon.eager-load.**",
		why: "a client has no slow first start to bring forward"},
	{keys: "ribbon.ServerListRefreshInterval",
		why: "it applies only to the names in listOfServers; other instances follow the registry as it changes", fix: "for a Eureka server that must be polled, set eureka.client.registry-fetch-interval-seconds"},
	{keys: "ribbon.NFLoadBalancerPingClassName ribbon.NFLoadBalancerPingInterval",
		why: "there is no ping; an instance that fails calls is ejected", fix: "tune that with virga.lb.ejection.*, or set spring.cloud.loadbalancer.configurations=health-check"},
	{keys: "ribbon.NFLoadBalancerClassName ribbon.NIWSServerListFilterClassName spring.cloud.loadbalancer.configurations",
		why: "the balancer has no such part", fix: "narrow the instances with virga.lb.zone or virga.lb.require.*, or choose virga.lb.rule"},
	{keys: "ribbon.eureka.enabled ribbon.NIWSServerListClassName ribbon.DeploymentContextBasedVipAddresses",
		why: "instances come from SERVICE.ribbon.listOfServers if that is set, and otherwise from the registry"},
	{keys: "ribbon.MaxTotalConnections feign.httpclient.max-connections zuul.host.max-total-connections zuul.host.max-per-route-connections",
		why: "connections have no such limit", fix: "to limit those to each instance, set ribbon.MaxConnectionsPerHost"},
	{keys: "ribbon.PoolKeepAliveTime feign.httpclient.time-to-live feign.httpclient.time-to-live-unit zuul.host.time-to-live zuul.host.time-unit",
		why: "a connection is kept for as long as it is used", fix: "ribbon.ConnIdleEvictTimeMilliSeconds closes idle ones"},
	{keys: "ribbon.SocketTimeout feign.httpclient.connection-timeout",
		why: "it is not one of the timeouts that are read", fix: "set ribbon.ConnectTimeout and ribbon.ReadTimeout"},
	{keys: "ribbon.http.client.enabled ribbon.httpclient.enabled ribbon.okhttp.enabled ribbon.restclient.enabled feign.httpclient.enabled feign.httpclient.hc5.** feign.okhttp.** spring.cloud.loadbalancer.ribbon.enabled",
		why: "it chooses among Java libraries, and virga has one client"},
	{keys: "feign.compression.request.content-encoding-types", why: "requests are compressed with gzip"},
	{keys: "feign.oauth2.load-balanced", why: "the issuer is called at its URL", ifOn: true},
	{keys: "spring.cloud.loadbalancer.health-check.initial-delay", why: "checks start when a service is first needed"},
	{keys: "spring.cloud.loadbalancer.retry.backoff.jitter", why: "a backoff always varies by up to half"},
	{keys: "spring.cloud.loadbalancer.retry.retryable-exceptions", why: "it names Java classes; connection errors and timeouts are retried"},
	{keys: "spring.cloud.loadbalancer.api-version.**", why: "a request's API version does not choose the instance", fix: "set virga.lb.require.*, or call client.Steer"},
	{keys: "spring.cloud.loadbalancer.x-forwarded.**", why: "only the gateway adds X-Forwarded headers", ifOn: true},
	{keys: "feign.client.decode-slash", why: "a slash in a path variable is escaped", fix: "write the variable as {name...} to keep its slashes"},
	{keys: feignBlock + "request-interceptors", why: "it names Java classes", fix: "pass client.WithInterceptors to the client's constructor"},
	{keys: feignBlock + "retryer", why: "it names a Java class", fix: "set spring.cloud.loadbalancer.retry.* and virga.client.retry.*"},
	{keys: feignBlock + "error-decoder " + feignBlock + "encoder " + feignBlock + "decoder " + feignBlock + "contract",
		why: "it names a Java class", fix: "wrap the client's methods with client.WithMiddleware"},

	{keys: "spring.grpc.client.channels.*.default-deadline spring.grpc.client.default-channel.default-deadline spring.grpc.client.channel.*.default.deadline",
		why: "gRPC calls have the timeouts of HTTP calls", fix: "set SERVICE.ribbon.ReadTimeout, or the command's timeout"},
	{keys: "spring.grpc.client.channels.*.default-load-balancing-policy spring.grpc.client.default-channel.default-load-balancing-policy spring.grpc.client.channel.*.default.load-balancing-policy",
		why: "a service has one balancer for HTTP and gRPC", fix: "set virga.lb.rule"},
	{keys: "spring.grpc.client.channels.*.secure spring.grpc.client.default-channel.secure spring.grpc.server.ssl.secure",
		why: "certificates are verified", fix: "add the authority to the truststore of ssl.bundle"},
	{keys: "spring.grpc.server.shutdown-grace-period spring.grpc.server.shutdown.grace-period",
		why: "gRPC is drained together with HTTP", fix: "set spring.lifecycle.timeout-per-shutdown-phase"},

	{keys: hystrixEach + "requestLog.enabled", why: "there is no request log", ifOn: true},
	{keys: hystrixEach + "metrics.healthSnapshot.intervalInMilliseconds", why: "a circuit opens on the very call that crosses its threshold"},
	{keys: hystrixEach + "execution.isolation.thread.interruptOnFutureCancel", why: "cancelling a call's context cancels its work"},
	{keys: hystrixEach + "metrics.rollingPercentile.bucketSize hystrix.collapser.*.metrics.rollingPercentile.**", why: "percentiles are kept without it"},
	{keys: "hystrix.command.default.threadPoolKeyOverride", why: "as in Hystrix, it has no default form", fix: "set it under the name of a command or a service"},
	{keys: "hystrix.shareSecurityContext", why: "a command's work gets the values of its caller's context"},
	{keys: "resilience4j.*.*.*.record-exceptions resilience4j.*.*.*.retry-exceptions resilience4j.*.*.*.ignore-exceptions",
		why: "only Feign's, Spring's and Java's own exception classes map to errors", fix: "name the status, as in feign.FeignException$NotFound, or return resilience.BadRequest(err)"},
	{keys: "resilience4j.ratelimiter.*.*.register-health-indicator resilience4j.ratelimiter.*.*.allow-health-indicator-to-fail", why: "only breakers have a health indicator", ifOn: true},
	{keys: "resilience4j.*.*.*.event-consumer-buffer-size resilience4j.*.*.*.writable-stack-trace-enabled", why: "there are no event buffers or stack traces"},

	{keys: "zuul.ribbon-isolation-strategy zuul.thread-pool.**", why: "the gateway limits calls with a semaphore", fix: "set zuul.semaphore.max-semaphores"},
	{keys: "spring.cloud.gateway.filter.secure-headers.enabled spring.cloud.gateway.predicate.*.enabled spring.cloud.gateway.server.*.filter.secure-headers.enabled spring.cloud.gateway.server.*.predicate.*.enabled",
		why: "every predicate and filter is available, and runs where a route lists it"},
	{keys: "zuul.servlet-path", why: "every route streams, so uploads need no second prefix"},
	{keys: "zuul.decode-url zuul.remove-semicolon-content zuul.force-original-query-string-encoding", why: "the gateway forwards the path and query byte for byte"},
	{keys: "zuul.ignore-security-headers", why: "a backend's security headers pass through", fix: "list any to drop in zuul.ignored-headers"},
	{keys: "zuul.ssl-hostname-validation-enabled", why: "backends' certificates are checked by the client", fix: "set virga.client.tls.ca-file or virga.client.tls.server-name"},
	{keys: "zuul.ratelimit.**", why: "it belongs to a Zuul add-on, so nothing is limited", fix: "set virga.gateway.rate-limit.*"},
	{keys: "zuul.*.pre.disable zuul.*.route.disable zuul.*.post.disable zuul.*.error.disable", why: "Zuul's filter classes do not exist"},

	{keys: "eureka.client.tls.** spring.cloud.consul.tls.** spring.cloud.config.tls.**", why: "Java key stores are not read", ifOn: true},
	{keys: "eureka.dashboard.path", why: "the registry's page is always at /"},
	{keys: "eureka.client.use-dns-for-fetching-service-urls", why: "registries are not looked up in DNS", fix: "list them in eureka.client.service-url.defaultZone", ifOn: true},
	{keys: "spring.cloud.refresh.**", why: "there are no beans to refresh; every value from configcenter.Bind follows changes"},
	{keys: "spring.cloud.config.import-check.enabled", why: "an import is never required"},
	{keys: "spring.cloud.bootstrap.enabled", why: "bootstrap files are always read"},
	{keys: "spring.cloud.config.override-system-properties", why: "flags and variables always outrank the config server", ifOn: true},
	{keys: "spring.cloud.bus.trace.**", why: "there is no trace of the bus", fix: "see who acknowledges a refresh with virga bus refresh, or on the dashboard"},
	{keys: "spring.cloud.bus.env.**", why: "there is no busenv; configuration changes by commit", ifOn: true},
	{keys: "spring.cloud.config.server.vault.** spring.cloud.config.server.jdbc.** spring.cloud.config.server.svn.**",
		why: "the config server serves git repositories and folders only"},
	{keys: "spring.cloud.stream.** spring.cloud.function.**", why: "there is no Spring Cloud Stream", fix: "use your broker's Go client, or bus.NewTopic for events that may be missed"},
	{keys: "spring.cloud.nacos.discovery.network-interface spring.cloud.nacos.discovery.ip-type",
		why: "the address is chosen as for any registry", fix: "set spring.cloud.inetutils.preferred-networks, or spring.cloud.nacos.discovery.ip"},
	{keys: "spring.cloud.nacos.discovery.fail-fast", why: "a service starts while Nacos is down, and registers when it is back", ifOn: true},
	{keys: "spring.cloud.zookeeper.** spring.cloud.vault.**",
		why: "there is no driver for this system", fix: "use Eureka, Consul, Kubernetes or Nacos, the config server, or spring.config.import=configtree: for mounted files"},
	{keys: "spring.cloud.kubernetes.reload.mode spring.cloud.kubernetes.reload.strategy spring.cloud.kubernetes.reload.period spring.cloud.kubernetes.reload.monitoring-config-maps spring.cloud.kubernetes.reload.monitoring-secrets", why: "a change to a ConfigMap or Secret that is read applies at once, with no restart"},
	{keys: "spring.cloud.kubernetes.config.retry.** spring.cloud.kubernetes.secrets.retry.**", why: "a failed start is left to the kubelet to repeat, and a running service keeps trying"},
	{keys: "spring.cloud.kubernetes.loadbalancer.**", why: "calls go to a Service's pods", fix: "choose the port with spring.cloud.kubernetes.discovery.primary-port-name"},
	{keys: "spring.cloud.kubernetes.discovery.include-external-name-services", why: "such a Service has no pods", fix: "put its address in SERVICE.ribbon.listOfServers", ifOn: true},
	{keys: "spring.cloud.kubernetes.leader.**", why: "there is no leader election", fix: "use client-go's package leaderelection"},

	// Outside Spring Cloud's prefixes.
	{keys: "spring.jackson.** spring.gson.** spring.mvc.format.** spring.webflux.format.**", matters: true,
		why: "names and formats on the wire follow the Go types, so callers may see others", fix: "use struct tags, with omitempty to leave out nulls, and types such as httpapi.LocalDate or your own"},
	{keys: "grpc.server.** grpc.client.**", matters: true,
		why: "it belongs to grpc-spring, and virga reads Spring gRPC's keys", fix: "write spring.grpc.server.* for grpc.server.*, and spring.grpc.client.channels.NAME.* for grpc.client.NAME.*"},
	{keys: "server.shutdown", why: "shutdown is always graceful"},
	{keys: "spring.cloud.sentinel.**", why: "there is no Sentinel", fix: "use resilience4j.*, or the gateway's RequestRateLimiter"},
	{keys: "security.oauth2.client.**", why: "clients are read only from spring.security.oauth2.client.registration", fix: giveCallsTokens},
	{keys: "turbine.app-config turbine.cluster-name-expression turbine.aggregator.**", why: "there is no Turbine", fix: "run virga dashboard, which finds every service in the registry"},
	{keys: "management.security.enabled", why: "management needs spring.security.user.password, or else answers only on a loopback listener"},
	{keys: "spring.codec.max-in-memory-size spring.http.codecs.max-in-memory-size",
		why: "it sizes a buffer of Spring's", fix: "limit bodies with httpapi or http.MaxBytesReader, and answers with virga.client.max-response-size"},
	{keys: "management.metrics.distribution.percentiles.**", why: "percentiles are not computed in the service", fix: "query the buckets with histogram_quantile"},
	{keys: "spring.zipkin.base-url management.zipkin.tracing.endpoint management.tracing.export.zipkin.endpoint", why: "spans are sent by OTLP, not by Zipkin's protocol", fix: "set management.otlp.tracing.endpoint to a collector that feeds Zipkin"},
}

type advisedKey struct {
	pattern []string
	advice  *advice
}

// advisedKeys is by first level.
var advisedKeys = sync.OnceValue(func() map[string][]advisedKey {
	byRoot := map[string][]advisedKey{}
	for i := range advices {
		add := func(pattern string) {
			levels := parseKey(pattern).levels
			byRoot[levels[0]] = append(byRoot[levels[0]], advisedKey{levels, &advices[i]})
		}
		for pattern := range strings.FieldsSeq(advices[i].keys) {
			add(pattern)
			if strings.HasPrefix(pattern, "ribbon.") {
				add("*." + pattern)
			} else if strings.HasPrefix(pattern, "feign.") {
				add("spring.cloud.open" + pattern)
			} else if rest, ok := strings.CutPrefix(pattern, "spring.cloud.loadbalancer."); ok {
				add("spring.cloud.loadbalancer.clients.*." + rest)
			}
		}
	}
	return byRoot
})

func adviceFor(k key) (*advice, bool) {
	for _, root := range []string{k.levels[0], "*"} {
		for _, a := range advisedKeys()[root] {
			if k.matches(a.pattern) {
				return a.advice, true
			}
		}
	}
	return nil, false
}
