package series

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Timers are what Micrometer exports for a timer: a histogram, and a gauge of the
// longest recent time whose name ends in _max. They are a [prometheus.Collector].
type Timers struct {
	histograms *prometheus.HistogramVec
	longest    *prometheus.Desc
	labels     []string

	mu  sync.Mutex
	all map[string]*Timer // by their joined values
}

// NewTimers returns timers that differ in the given labels.
func NewTimers(name, help string, buckets []float64, labels ...string) *Timers {
	return &Timers{
		histograms: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels),
		longest:    prometheus.NewDesc(name+"_max", "The longest of the last two to three minutes.", labels, nil),
		labels:     labels, all: map[string]*Timer{},
	}
}

// With returns the timer that has these values of the labels.
func (ts *Timers) With(values ...string) *Timer {
	for i := range values {
		values[i] = Label(values[i])
	}
	key := strings.Join(values, "\xff")
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.all[key] == nil {
		ts.all[key] = &Timer{histogram: ts.histograms.WithLabelValues(values...), values: values}
	}
	return ts.all[key]
}

// Delete removes the timers in which a label has the given value.
func (ts *Timers) Delete(label, value string) {
	i, value := slices.Index(ts.labels, label), Label(value)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.all, func(_ string, t *Timer) bool { return t.values[i] == value })
	ts.histograms.DeletePartialMatch(prometheus.Labels{label: value})
}

// Describe implements [prometheus.Collector].
func (ts *Timers) Describe(to chan<- *prometheus.Desc) {
	ts.histograms.Describe(to)
	to <- ts.longest
}

// Collect implements [prometheus.Collector].
func (ts *Timers) Collect(to chan<- prometheus.Metric) {
	ts.histograms.Collect(to)
	minute := time.Now().Unix() / 60
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.all {
		to <- prometheus.MustNewConstMetric(ts.longest, prometheus.GaugeValue, t.longestAt(minute).Seconds(), t.values...)
	}
}

// A Timer is one series of its Timers.
type Timer struct {
	histogram prometheus.Observer
	values    []string
	// unscraped is the longest time since the last scrape. That scrape dates it, so
	// Observe needs no clock.
	unscraped atomic.Int64
	minutes   [3]struct {
		number  int64
		longest time.Duration
	}
}

// Observe records a time, with no lock and no allocation.
func (t *Timer) Observe(d time.Duration) {
	t.histogram.Observe(d.Seconds())
	for {
		if old := t.unscraped.Load(); int64(d) <= old || t.unscraped.CompareAndSwap(old, int64(d)) {
			return
		}
	}
}

func (t *Timer) longestAt(minute int64) (longest time.Duration) {
	const n = int64(len(t.minutes))
	current := &t.minutes[minute%n]
	if current.number != minute {
		current.number, current.longest = minute, 0
	}
	current.longest = max(current.longest, time.Duration(t.unscraped.Swap(0)))
	for _, m := range t.minutes {
		if m.number > minute-n {
			longest = max(longest, m.longest)
		}
	}
	return longest
}
