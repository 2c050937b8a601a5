package main

import "testing"

func TestTableHoldsMediansAndPairedRatios(t *testing.T) {
	r := &results{values: map[string]map[string][]float64{}}
	for _, round := range [][2]string{{"1000", "3000"}, {"4000", "8000"}, {"2000", "2000"}} {
		r.add("goos: linux\nBenchmarkCall/get/virga-2 \t 5\t " + round[0] + " cpu-ns/op\t 3 allocs/op\n" +
			"BenchmarkCall/get/go-kit-2 \t 5\t " + round[1] + " cpu-ns/op\nPASS\n")
	}
	got := r.table([]column{{"µs", "cpu-ns/op", 1e3, true}, {"Allocations", "allocs/op", 1, false}})
	want := `| Case | µs | ÷ virga | Allocations |
|---|--:|--:|--:|
| get, virga | 2 |  | 3 |
| get, go-kit | 3 | 2 (1.0 to 3.0) |  |
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	for floor, want := range map[float64]int{2: 0, 2.1: 1} {
		if got := r.belowFloors(map[string]float64{"get, go-kit": floor}, "cpu-ns/op"); len(got) != want {
			t.Errorf("a floor of %v gives %v", floor, got)
		}
	}
}
