package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/virga/virga/resilience"
)

func Example() {
	price, err := resilience.New[int]("price", resilience.Settings{Timeout: 20 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	cents, err := price.Do(context.Background(),
		func(ctx context.Context) (int, error) {
			<-ctx.Done() // a dependency that hangs
			return 0, ctx.Err()
		},
		func(_ context.Context, cause error) (int, error) {
			fmt.Println("using the list price:", cause)
			return 999, nil
		})
	fmt.Println(cents, err)
	// Output:
	// using the list price: timed out
	// 999 <nil>
}

func ExampleSet() {
	set, err := resilience.NewSet(resilience.Config{Commands: map[string]resilience.Settings{
		"stock": {Timeout: time.Minute, Breaker: resilience.BreakerSettings{FailureThreshold: 2, SleepWindow: time.Minute}},
	}}, resilience.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	circuit, err := set.Define(resilience.Spec{Name: "Stock#Count", Group: "stock"})
	if err != nil {
		fmt.Println(err)
		return
	}
	for range 3 {
		_, err := resilience.For[int](circuit).Do(context.Background(), func(context.Context) (int, error) {
			return 0, errors.New("connection refused")
		}, nil)
		fmt.Println(err)
	}
	fmt.Println(set.Health().Open)
	// Output:
	// Stock#Count: connection refused
	// Stock#Count: connection refused
	// Stock#Count: circuit open
	// [stock::Stock#Count]
}

func ExampleBreaker() {
	breaker, err := resilience.NewBreaker("mail", resilience.BreakerSettings{
		FailureThreshold: 3, Window: 20 * time.Second, SleepWindow: time.Minute, HalfOpenOneIn: 5,
	}, resilience.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if ticket, ok := breaker.Allow(); ok {
			breaker.Record(ticket, resilience.Failure)
		}
	}
	fmt.Println(breaker.State())
	// Output: open
}

func ExampleWithRetry() {
	attempts := 0
	price := resilience.WithRetry(resilience.Retry{Attempts: 3, Wait: resilience.Backoff{First: time.Millisecond, Multiplier: 2}},
		func(context.Context, string) (int, error) {
			if attempts++; attempts < 3 {
				return 0, errors.New("the database is restarting")
			}
			return 999, nil
		})
	cents, err := price(context.Background(), "tea")
	fmt.Println(cents, err, attempts)
	// Output: 999 <nil> 3
}

func ExampleWithRateLimit() {
	send := resilience.WithRateLimit(resilience.RateLimit{Calls: 2, Period: time.Hour},
		func(_ context.Context, to string) (string, error) { return "sent to " + to, nil })
	for _, to := range []string{"ann", "bob", "eve"} {
		if receipt, err := send(context.Background(), to); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(receipt)
		}
	}
	// Output:
	// sent to ann
	// sent to bob
	// rate limit reached
}
