package testkit

import (
	"go.uber.org/goleak"
)

// Main runs a package's tests and fails if they leave a goroutine behind. It
// excuses the two that hystrix-go keeps for each circuit, which nothing can
// stop.
func Main(m goleak.TestingM, options ...goleak.Option) {
	goleak.VerifyTestMain(m, append(options,
		goleak.IgnoreAnyFunction("github.com/afex/hystrix-go/hystrix.(*metricExchange).Monitor"),
		goleak.IgnoreAnyFunction("github.com/afex/hystrix-go/hystrix.(*poolMetrics).Monitor"),
	)...)
}
