package budget

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestBudgetAgreesWithAFullHistory(t *testing.T) {
	rng, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	b := New()
	b.epoch = now
	calls, spent := map[int64]int{}, map[int64]int{}
	for range 20_000 {
		now = now.Add(time.Duration(rng.IntN(200)) * time.Millisecond)
		if rng.IntN(1000) == 0 {
			now = now.Add(time.Duration(rng.IntN(30)) * time.Second)
		}
		second := int64(now.Sub(b.epoch) / time.Second)
		if rng.IntN(3) > 0 {
			b.Deposit(now)
			calls[second]++
			continue
		}
		var recentCalls, recentSpent int
		for back := range int64(10) {
			recentCalls += calls[second-back]
			recentSpent += spent[second-back]
		}
		want := recentSpent < max(recentCalls/5, 5)
		if got := b.Withdraw(now, 20, 5, "GET", "/"); got != want {
			t.Fatalf("with %d spent on %d calls, withdraw = %v", recentSpent, recentCalls, got)
		}
		if want {
			spent[second]++
		}
	}
}

func TestARouteThatAlwaysFailsLeavesRetriesForOthers(t *testing.T) {
	now := time.Now()
	b := New()
	b.epoch = now
	granted := func(route string) (n int) {
		for b.Withdraw(now, 0, 100, "GET", route) {
			n++
		}
		return n
	}
	if failing, second, third := granted("/bug"), granted("/a"), granted("/b"); failing != 100 || second != 25 || third != 0 {
		t.Errorf("the routes got %d, %d and %d retries", failing, second, third)
	}
}
