package resilience4j

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

// feignKeys names the methods of the client Users as OpenFeign does. A name that Java
// did not use would leave its breaker without calls.
const feignKeys = `
management.endpoints.web.exposure.include: "*"
spring.cloud.openfeign.circuitbreaker: {enabled: true, group.enabled: true}
resilience4j.circuitbreaker.configs.feign:
  baseConfig: default
  slidingWindowType: COUNT_BASED
  minimumNumberOfCalls: 3
  slowCallDurationThreshold: 1m
  waitDurationInOpenState: 1h
resilience4j.circuitbreaker.instances:
  Usersgetlong: {baseConfig: feign, slidingWindowSize: 4, failureRateThreshold: 75}
  UsersgetByNameStringList: {baseConfig: feign, slidingWindowSize: 6, failureRateThreshold: 40.5}
  Userslist: {baseConfig: feign}
resilience4j.timelimiter.instances.Userslist.timeoutDuration: 1m
resilience4j.timelimiter.configs.users.timeoutDuration: 1m
resilience4j.retry.instances.Userslist.maxAttempts: 2
resilience4j.ratelimiter.instances.Userslist: {limitForPeriod: 7, limitRefreshPeriod: 1h}
resilience4j.bulkhead.instances.users.maxConcurrentCalls: 12
`

// usersApp is the twin of Main.java.
func usersApp(backend string) service.App {
	return service.App{Name: "twin", Build: func(svc *service.Service) (http.Handler, error) {
		api := client.NewAPI(svc.Client(), "Users", "users", client.WithURL(backend))
		methods := map[string]*client.Method[string, string]{}
		for _, name := range []string{"Get", "GetByName", "List"} {
			methods[name] = client.NewMethod[string, string](api, name, "GET /{status}", func(r *client.Request, status string) { r.Path("status", status) })
		}
		mux := http.NewServeMux()
		mux.HandleFunc("/call/{method}/{status}", func(w http.ResponseWriter, r *http.Request) {
			if _, err := methods[r.PathValue("method")].Call(r.Context(), r.PathValue("status")); err != nil {
				fmt.Fprint(w, "failed")
			} else {
				fmt.Fprint(w, "ok")
			}
		})
		return mux, nil
	}}
}

func (w twins) compareFeign(t *testing.T) {
	virga := servicetest.New(t).Start(usersApp(w.backend), "spring.config.location="+w.file).URL()
	call := func(calls string) {
		t.Helper()
		for call := range strings.FieldsSeq(calls) {
			if got, want := fetch(t, virga+"/call/"+call, nil), fetch(t, w.java+"/call/"+call, nil); got != want {
				t.Errorf("%s: %s, and in Java %s", call, got, want)
			}
		}
		type report struct{ CircuitBreakers map[string]map[string]any }
		ours, java := fetchJSON[report](t, virga+"/actuator/circuitbreakers", nil), fetchJSON[report](t, w.java+"/actuator/circuitbreakers", nil)
		for _, name := range []string{"Usersgetlong", "UsersgetByNameStringList", "Userslist"} {
			if got, want := ours.CircuitBreakers[name], java.CircuitBreakers[name]; len(want) == 0 || !maps.Equal(got, want) {
				t.Errorf("after %s, %s is\n%v, and in Java\n%v", calls, name, got, want)
			}
		}
	}
	call("Get/200 Get/500 Get/500 Get/500 Get/200 Get/200 GetByName/200 GetByName/500 GetByName/200 List/200 List/200")
	compareMetrics(t, series(fetch(t, virga+"/actuator/prometheus", nil)), series(fetch(t, w.java+"/actuator/prometheus", nil)))

	for _, state := range []string{"CLOSE", "FORCE_OPEN", "DISABLE", "CLOSE"} {
		const path = "/actuator/circuitbreakers/Usersgetlong"
		body := map[string]string{"updateState": state}
		if got, want := fetchJSON[map[string]string](t, virga+path, body), fetchJSON[map[string]string](t, w.java+path, body); !maps.Equal(got, want) {
			t.Errorf("%s answers %v, and in Java %v", state, got, want)
		}
		call("Get/200 Get/500")
	}
}

var (
	sample     = regexp.MustCompile(`(?m)^(resilience4j_\w+)\{(.*name="[Uu]sers.*)\} (\S+?)(\.0)?$`)
	metricType = regexp.MustCompile(`(?m)^# TYPE (resilience4j_\w+) (\w+)$`)
	// A group's value differs, and only virga names the application in every series.
	otherLabels = regexp.MustCompile(`(application|version)="[^"]*",?|(group)="[^"]*"`)
)

// series returns the type of each metric, and the values of the series of Users.
func series(page string) map[string]string {
	all := map[string]string{}
	for _, m := range metricType.FindAllStringSubmatch(page, -1) {
		all[m[1]] = m[2]
	}
	for _, m := range sample.FindAllStringSubmatch(page, -1) {
		value := m[3]
		if strings.Contains(m[1], "_seconds_sum") || strings.Contains(m[1], "_seconds_max") {
			value = fmt.Sprint(value != "0")
		}
		all[m[1]+"{"+strings.TrimSuffix(otherLabels.ReplaceAllString(m[2], "$2"), ",")+"}"] = fmt.Sprintf("%.6s", value)
	}
	return all
}

func compareMetrics(t *testing.T, ours, java map[string]string) {
	t.Helper()
	if len(java) < 80 {
		t.Errorf("Java has only %d series", len(java))
	}
	for _, name := range slices.Sorted(maps.Keys(java)) {
		if ours[name] != java[name] {
			t.Errorf("%s is %q, and in Java %q", name, ours[name], java[name])
		}
	}
}
