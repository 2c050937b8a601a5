package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/resilience"
)

// noLimit is what a socket timeout of 0 is read as.
const noLimit = 24 * time.Hour

// Millis writes a duration in the unit of the keys.
func Millis(d time.Duration) string {
	return strconv.FormatFloat(float64(d)/float64(time.Millisecond), 'f', -1, 64) + " ms"
}

// Budgets checks calls. Those that share their keys share a finding.
func Budgets(calls []Call) []Finding {
	var findings []Finding
	seen, contradicted := map[Finding]bool{}, map[string]bool{}
	for _, c := range calls {
		for _, rule := range []func() (Finding, bool){c.timeouts, c.unseenSlowCalls, c.retriedWrites, c.outrankedRead, c.outrankedConnect} {
			f, found := rule()
			if found && c.Assumed {
				if f.Level == Note || f.Key == c.From.AllMethods.Key {
					continue
				}
				f.Level, f.Message = Warning, "for "+c.Name+": "+f.Message
			}
			if found && f.Level == Error {
				contradicted[c.TimeoutFrom.Key] = true
			}
			if found && !seen[f] {
				seen[f] = true
				findings = append(findings, f)
			}
		}
	}
	// A timeout that is contradicted needs no lesser remark.
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Level == Note && contradicted[f.Key] })
}

func (c Call) timeouts() (Finding, bool) {
	if c.TimeoutFrom.Key == "" || !c.Known() {
		return Finding{}, false // a derived timeout covers every attempt
	}
	whole := c.whole()
	readSet, attempts := c.From.Read.Key != "" && c.Read < noLimit, time.Duration(c.Attempts)
	switch {
	case c.started(0) < c.Attempts:
		return c.longWaits(), true

	case c.Read >= c.Timeout && !readSet && c.Attempts > 1:
		read := "the default read timeout of " + Millis(c.Read) + " is not below it"
		if c.Read >= noLimit {
			read = "there is no read timeout"
		}
		return At(c.TimeoutFrom, Note, fmt.Sprintf("a slow instance takes the call's whole %s and leaves no time for a retry, since %s", Millis(c.Timeout), read),
			fmt.Sprintf("to retry slow calls, set %s to %s or less", cmp.Or(c.From.Read.Key, c.ReadKey), Millis(c.share()))), true

	case readSet && (c.Read > c.Timeout || c.Read == c.Timeout && c.Attempts > 1):
		return At(c.From.Read, Error, c.unreachableRead(whole), c.fit()), true

	case c.From.Connect.Key != "" && c.Connect < noLimit && c.Connect >= c.Timeout && c.Attempts > 1:
		return At(c.From.Connect, Warning,
			fmt.Sprintf("the connect timeout of %s is not below %s, so a host that is silent takes the whole call and no other is tried in time", Millis(c.Connect), whole),
			fmt.Sprintf("lower the connect timeout to %s or less", Millis(c.share()))), true

	case c.Read < c.Timeout && c.started(c.Read) < c.Attempts:
		started := c.started(c.Read)
		waits := c.waitsBefore(started + 1)
		return At(cmp.Or(c.RetriesFrom(), c.TimeoutFrom), Warning,
			fmt.Sprintf("only %d of %d attempts can start in time when instances are slow: %d × %s of read timeout%s = %s, which uses up %s",
				started, c.Attempts, started, Millis(c.Read), plusWaits(waits), Millis(time.Duration(started)*c.Read+waits), whole),
			"allow fewer retries, or "+c.fit()), true

	case readSet && c.Read < c.Timeout && c.Read*attempts+c.Waits > c.Timeout:
		return At(c.From.Read, Note,
			fmt.Sprintf("when instances are slow, the last of %d attempts gets only %s: that is what %d × %s%s leaves of %s",
				c.Attempts, Millis(c.Timeout-c.Read*(attempts-1)-c.Waits), c.Attempts-1, Millis(c.Read), plusWaits(c.Waits), whole), c.fit()), true
	}
	return Finding{}, false
}

// whole describes the timeout of the whole call.
func (c Call) whole() string {
	if c.hasTimeLimiter() {
		return fmt.Sprintf("the %s of %s (%s)", Millis(c.Timeout), c.TimeoutFrom.Key, c.TimeoutFrom.Origin())
	}
	return fmt.Sprintf("the command timeout of %s (%s)", Millis(c.Timeout), c.TimeoutFrom.Origin())
}

// timeoutName is what to call that timeout in a fix.
func (c Call) timeoutName() string {
	if c.hasTimeLimiter() {
		return c.TimeoutFrom.Key
	}
	return "the command timeout"
}

// waitsBefore returns the longest that a Retry waits before the nth attempt starts.
func (c Call) waitsBefore(n int) time.Duration {
	if c.Retry == nil {
		return 0
	}
	return (&resilience.Retry{Attempts: n, Wait: c.Retry.Wait}).MaxWait()
}

// started returns how many attempts start in time if each takes the given time.
func (c Call) started(each time.Duration) int {
	n := 1
	for n < c.Attempts && each*time.Duration(n)+c.waitsBefore(n+1) < c.Timeout {
		n++
	}
	return n
}

func plusWaits(waits time.Duration) string {
	if waits == 0 {
		return ""
	}
	return " + " + Millis(waits) + " of waits"
}

// longWaits is for a Retry whose waits alone outlast the timeout.
func (c Call) longWaits() Finding {
	each := c.Connect + c.Read
	if c.Connect >= noLimit || c.Read >= noLimit {
		each = c.Timeout
	}
	return At(c.TimeoutFrom, Warning,
		fmt.Sprintf("only %d of %d attempts can start in time, even if each fails at once: the waits of %s add up to %s, and one timeout of %s covers all attempts",
			c.started(0), c.Attempts, cmp.Or(c.CommandFrom.Wait.Key, "resilience4j.retry.instances."+c.Retry.Name), Millis(c.Waits), Millis(c.Timeout)),
		fmt.Sprintf("shorten the waits, or raise %s to %d × %s%s = %s", c.timeoutName(), c.Attempts, Millis(each), plusWaits(c.Waits),
			Millis(each*time.Duration(c.Attempts)+c.Waits)))
}

func (c Call) unseenSlowCalls() (Finding, bool) {
	return At(c.CommandFrom.SlowCall, Warning,
		fmt.Sprintf("no call that succeeds can count as slow: this threshold of %s is not below %s", Millis(c.SlowCall), c.whole()),
		"lower the threshold, or raise "+c.timeoutName(),
	), c.CommandFrom.SlowCall.Key != "" && c.TimeoutFrom.Key != "" && c.Known() && c.SlowCall >= c.Timeout
}

func (c Call) unreachableRead(whole string) string {
	text := fmt.Sprintf("the read timeout of %s can never fire, since %s ends the call first", Millis(c.Read), whole)
	if c.RunsOn {
		text = fmt.Sprintf("the read timeout of %s can never fire while the caller waits, since it leaves at %s", Millis(c.Read), whole)
	}
	if c.Attempts > 1 {
		text += fmt.Sprintf("; no retry can help a slow call, as the first attempt alone may take %s ≥ %s", Millis(c.Read), Millis(c.Timeout))
	}
	if c.RunsOn {
		text += "; with interruptOnTimeout=false the attempts go on, and their answers are thrown away"
	}
	if c.From.Connect.Key != "" && c.Connect >= c.Timeout && c.Connect < noLimit {
		text += fmt.Sprintf("; nor can the connect timeout of %s (%s) fire in time", Millis(c.Connect), c.From.Connect.Origin())
	}
	return text
}

// share is the most that each attempt may take if all are to fit.
func (c Call) share() time.Duration {
	return max(((c.Timeout - c.Waits) / time.Duration(c.Attempts)).Truncate(time.Millisecond), time.Millisecond)
}

// fit says how to make the attempts and the timeout agree, from either side.
func (c Call) fit() string {
	lower := "the read timeout"
	if c.From.Connect.Key != "" && c.Connect >= c.Timeout {
		lower = "the connect and read timeouts"
	}
	text := fmt.Sprintf("lower %s to %s or less", lower, Millis(c.share()))
	if c.Attempts > 1 {
		text += fmt.Sprintf(" (%s ÷ %d attempts)", Millis(c.Timeout-c.Waits), c.Attempts)
	}
	if c.Connect >= noLimit {
		return text
	}
	return text + fmt.Sprintf(", or raise %s to (%s + %s) × %d%s = %s", c.timeoutName(), Millis(c.Connect), Millis(c.Read),
		c.Attempts, plusWaits(c.Waits), Millis((c.Connect+c.Read)*time.Duration(c.Attempts)+c.Waits))
}

// RetriesFrom returns the key that most raises the number of attempts, if any does.
func (c Call) RetriesFrom() configcenter.Property {
	if c.RetryFilter.Key != "" {
		return c.RetryFilter
	}
	if c.Retry != nil {
		return cmp.Or(c.CommandFrom.Attempts, c.CommandFrom.Wait)
	}
	same, _ := c.From.SameInstance.Int()
	next, _ := c.From.NextInstance.Int()
	if same > 0 && same >= next || c.From.NextInstance.Key == "" {
		return c.From.SameInstance
	}
	return c.From.NextInstance
}

func (c Call) retriedWrites() (Finding, bool) {
	return At(c.From.AllMethods, Warning,
		fmt.Sprintf("a POST or other write is retried after a read timeout, a broken connection, 502, 503 or 504, so it may be applied %d times", c.Attempts),
		"remove the key unless every write is idempotent; a request that was never sent is retried anyway, and client.Idempotent(ctx) opts one call in",
	), c.AllMethods && c.Attempts > 1
}

func (c Call) outrankedRead() (Finding, bool)    { return outranked(c.From.OwnRead, c.From.Read) }
func (c Call) outrankedConnect() (Finding, bool) { return outranked(c.From.OwnConnect, c.From.Connect) }

func outranked(own, winner configcenter.Property) (Finding, bool) {
	if own.Key == "" || own.Key == winner.Key || own.Value == winner.Value {
		return Finding{}, false
	}
	return At(own, Warning, fmt.Sprintf("this has no effect: as in Spring, %s (%s) outranks it", winner.Key, winner.Origin()),
		"set the timeout in the service's own block under feign.client.config"), true
}
