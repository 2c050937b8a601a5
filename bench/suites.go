package main

// A suite is the benchmarks behind one table.
type suite struct {
	name, pkg, pattern string
	time               string // for -benchtime
	long               bool   // too long to repeat
	columns            []column
}

// floors returns the least that a peer's CPU time may be, as a multiple of virga's.
func floors() map[string]float64 {
	return map[string]float64{
		"plain, kratos": 1.7, "TLS, kratos": 1.5, "TLS, go-zero": 1.5, "mutual TLS, kratos": 1.5, "mutual TLS, go-zero": 1.5,
		"plain, traefik": 1.9, "TLS and a token, traefik": 1.6, "TLS on both hops, traefik": 1.5, "HTTP2 from clients, traefik": 1.5,
	}
}

func suites() []suite {
	plain := func(heading, unit string) column { return column{heading, unit, 1, false} }
	var (
		cpu    = column{"CPU, µs", "cpu-ns/op", 1e3, true}
		nanos  = column{"ns", "ns/op", 1, true}
		micros = column{"µs", "ns/op", 1e3, true}
		millis = column{"ms", "ns/op", 1e6, false}
		memory = column{"Peak memory, MiB", "peak-rss-MiB", 1, true}
		allocs = plain("Allocations", "allocs/op")

		suffering = []column{plain("Failed", "failed"), plain("Over 100 ms", "slow"), plain("Extra load, %", "%extra-load")}
	)
	return []suite{
		{"call", "./call", "^BenchmarkCall$", "1s", false, []column{cpu, allocs}},
		{"callers", "./call", "Callers", "300ms", false, []column{cpu}},
		{"bodies", "./call", "Bodies", "200ms", false, []column{micros}},
		{"requests", "./call", "Requests", "500ms", false, []column{micros}},
		{"hop", "./call", "Hop", "500ms", false, []column{cpu}},
		{"shapes", "./proxy", "Shapes", "500ms", false, []column{cpu}},
		{"proxy", "./proxy", "Proxy", "1s", false, []column{cpu, memory}},
		{"features", "./proxy", "Features", "300ms", false, []column{cpu, memory}},
		{"spring", "./fleets", "Spring", "1s", true, []column{cpu, memory}},
		{"system", "./fleets", "System", "1x", true, []column{plain("Requests a second", "requests/s"), memory}},
		{"handler", "./handler", "Socket", "500ms", false, []column{cpu}},
		{"handler-alone", "./handler", "Handler", "200ms", false, []column{micros, allocs}},
		{"forms", "./handler", "Forms", "100ms", false, []column{{"µs", "ns/op", 1e3, false}}},
		{"resilience", "./resilience", ".", "200ms", false, []column{nanos, allocs}},
		{"pick", "./lb", "Pick$", "100ms", false, []column{nanos, allocs}},
		{"grpc", "./rpc", "Unary", "500ms", false, []column{cpu, allocs}},
		{"sick", "./sick", "^Benchmark(Killed|Answering503|Slowed|AllFailing)$", "1x", true, suffering},
		{"sick-grpc", "./sick", "GRPC", "1x", true, suffering},
		{"overload", "./overload", "Overload", "1x", true, []column{
			plain("Capacity, calls/s", "capacity/s"), plain("Once settled, %", "steady-%"), plain("From the first call, %", "whole-%"),
		}},
		{"registry", "./eureka", "Propagation", "40x", true, []column{
			plain("Median, ms", "median-ms"), plain("Worst, ms", "worst-ms"), plain("Server's peak memory, MB", "server-peak-MB"),
		}},
		{"push", "./fleet", "Push", "10x", true, []column{millis, plain("Worst, ms", "worst-ms"), plain("Git fetches", "fetches/op")}},
		{"history", "./fleet", "History", "1x", true, []column{millis}},
		{"startup", "./startup", ".", "10x", true, []column{millis, plain("Memory, MiB", "peak-rss-MiB")}},
		{"config", "./config", "Load|Decode", "200ms", false, []column{{"CPU, µs a key", "cpu-ns/key", 1e3, true}}},
		{"config-shapes", "./config", "Shapes", "5x", false, []column{{"CPU, µs a key", "cpu-ns/key", 1e3, false}}},
		{"tools", "./tools", ".", "3x", true, []column{millis, {"CPU, ms", "cpu-ns/op", 1e6, false}, plain("Peak memory, MiB", "peak-rss-MiB")}},
		{"scrape", "./scrape", "Scrape", "10x", true, []column{millis, plain("Series", "series"), plain("Peak memory, MiB", "peak-rss-MiB")}},
		{"idle", "./scrape", "Idle", "5x", true, []column{plain("Memory, MiB", "rss-MiB"), plain("CPU, % of a core", "%core")}},
		{"routes", "./gateway", "Routing", "100ms", false, []column{{"µs", "ns/op", 1e3, false}, allocs}},
		{"transfer", "./gateway", "Transfer", "1x", true, []column{millis, plain("Rise of the heap, KiB", "heap-rise-KiB")}},
	}
}
