package javatime

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestDurationsAreWrittenAsJavaDoes(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "PT0S", 90 * time.Second: "PT1M30S", 48 * time.Hour: "PT48H", -1500 * time.Millisecond: "PT-1.5S", 1: "PT0.000000001S",
		math.MinInt64: "PT-2562047H-47M-16.854775808S",
	} {
		if got := string(AppendDuration(nil, d)); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}

func TestEveryDurationIsReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		d := time.Duration(int64(r.Uint64()) >> r.IntN(64))
		text := string(AppendDuration(nil, d))
		if got, err := ParseDuration(text); got != d || err != nil {
			t.Fatalf("%s: got %d, %v; want %d", text, got, err, d)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"P1DT-1H": 23 * time.Hour, "-pt-010m": 10 * time.Minute, "PT0,5S": time.Second / 2, "PT1.S": time.Second, "1m30s": 90 * time.Second, "0": 0,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "P", "PT", "P1DT", "P1M", "PT1.5H", "PT2562048H", "PT0.0000000001S", "PT1S1M", "PT.5S", "PT1.-5S", "1PT1S",
		"P106752D", "PT2562047H48M", "-PT-2562047H-47M-16.854775808S"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]string{
		"2030-01-31T10:15:30.5+01:00":            "2030-01-31T10:15:30.5+01:00",
		"2030-01-31T10:15:30.000+0000":           "2030-01-31T10:15:30Z",
		"2030-01-31T10:15-03":                    "2030-01-31T10:15:00-03:00",
		"2030-01-31T10:15+01:00[Europe/Paris]":   "2030-01-31T10:15:00+01:00",
		"2030-01-31T10:15:30Z[UTC]":              "2030-01-31T10:15:30Z",
		"2030-01-31T10:15:30.123456789":          "2030-01-31T10:15:30.123456789Z",
		"2030-01-31 10:15:30":                    "2030-01-31T10:15:30Z",
		"2030-01-31":                             "2030-01-31T00:00:00Z",
		"1900000000":                             "2030-03-17T17:46:40Z",
		"1900000000.25":                          "2030-03-17T17:46:40.25Z",
		"1900000000250":                          "2030-03-17T17:46:40.25Z",
		"2030-01-31T10:15:30[Europe/Paris]":      "",
		"2030-01-31T10:15:30+01:00[Europe/Paris": "",
		"2030-02-31":                             "",
		"20300131":                               "",
		"1/31/30":                                "",
	} {
		got, err := ParseTime(text)
		if (err == nil) != (want != "") || err == nil && got.Format(time.RFC3339Nano) != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestFromFieldsTakesOnlyARealDate(t *testing.T) {
	if got, err := FromFields([]int{2030, 1, 31, 10, 15}); err != nil || got.Format(time.RFC3339) != "2030-01-31T10:15:00Z" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, fields := range [][]int{nil, {10, 15}, {2030, 2, 31}, {2030, 1, 31, 10}, {2030, 1, 31, 0, 0, 0, 0, 0}} {
		if got, err := FromFields(fields); err == nil {
			t.Errorf("%v: got %v", fields, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"PT1M30.5S", "-P1D", "2030-01-31T10:15+01:00[Europe/Paris]", "2030-01-31 10:15:30,5", "1900000000.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil {
			if again, err := ParseDuration(string(AppendDuration(nil, d))); again != d {
				t.Errorf("%q is %v, and then %v, %v", text, d, again, err)
			}
		}
		want, wantErr := time.Parse(time.RFC3339, text)
		if got, err := ParseTime(text); wantErr == nil && (err != nil || !got.Equal(want)) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	})
}
