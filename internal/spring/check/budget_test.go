package check

import (
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

func TestBudgetsCoverResilience4j(t *testing.T) {
	const (
		limit = "resilience4j.timelimiter.instances.users.timeout-duration"
		retry = "resilience4j.retry.instances.users."
		read  = "spring.cloud.openfeign.client.config.users.read-timeout"
	)
	for keys, want := range map[string]string{
		retry + "max-attempts=5 " + read + "=500":                   "",
		limit + "=5s " + retry + "max-attempts=3 " + read + "=1000": "",
		limit + "=2s " + retry + "wait-duration=1000": limit + ": for users, if a service: only 2 of 3 attempts can start in time, even if each fails at once: " +
			"the waits of " + retry + "wait-duration add up to 2000 ms, and one timeout of 2000 ms covers all attempts; " +
			"shorten the waits, or raise " + limit + " to 3 × 7000 ms + 2000 ms of waits = 23000 ms",
		limit + "=3s " + retry + "max-attempts=3 " + read + "=1000": retry + "max-attempts: only 2 of 3 attempts can start in time when instances are slow: " +
			"2 × 1000 ms of read timeout + 1000 ms of waits = 3000 ms, which uses up the 3000 ms of " + limit,
		"resilience4j.timelimiter.configs.default.timeout-duration=2s " + read + "=3000": read + ": the read timeout of 3000 ms can never fire, " +
			"since the 2000 ms of resilience4j.timelimiter.configs.default.timeout-duration (a.properties:1) ends the call first",
		"resilience4j.timelimiter.instances.UserClientgetLong.timeout-duration=2s " + read + "=3000":               "for UserClientgetLong, if to users: the read timeout of 3000 ms",
		limit + "=2s " + read + "=500 resilience4j.circuitbreaker.configs.default.slow-call-duration-threshold=2s": "no call that succeeds can count as slow",
	} {
		s, err := configcenter.Parse("a.properties", strings.ReplaceAll(keys, " ", "\n"))
		if err != nil {
			t.Fatal(err)
		}
		c, got := springkeys.Service(springkeys.NewReader(s), false), ""
		for _, f := range Budgets(NewPlanner(s, c.Client, c.Commands, false).Calls()) {
			got += f.Key + ": " + f.Message + "; " + f.Fix + "\n"
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n got %s\nwant %s", keys, got, want)
		}
	}
}
