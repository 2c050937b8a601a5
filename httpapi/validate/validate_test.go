package validate_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-playground/validator/v10"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/httpapi/validate"
)

func check[T any](t *testing.T, value T) error {
	t.Helper()
	v, err := validate.New[T]()
	if err != nil {
		t.Fatal(err)
	}
	return v.Check(&value)
}

type address struct {
	City string `validate:"required,max=2"`
}

type order struct {
	Name    string         `validate:"required_without=Count,omitempty,min=2"`
	Count   int            `validate:"gte=0,lte=2"`
	Most    int            `validate:"gtefield=Count"`
	Note    *string        `validate:"omitnil,len=1|len=3"`
	Code    *string        `validate:"required_if=Count 2"`
	Needed  *int           `validate:"min=1"`
	Wait    time.Duration  `validate:"max=1s"`
	At      time.Time      `validate:"required"`
	Tags    []string       `validate:"unique,max=2,dive,oneof=a aa"`
	Grid    [][]int        `validate:"dive,min=1,dive,ne=1"`
	Stock   map[string]int `validate:"omitempty,dive,keys,min=1,endkeys,gt=0"`
	Home    address        `validate:"required"`
	Work    *address       `validate:"excluded_if=Count 1"`
	Spare   address        `validate:"omitempty"`
	Outer   *address       `validate:"required,structonly"`
	Others  []*address     `validate:"dive,required"`
	Ignored address        `validate:"-"`
}

func randomOrder(r *rand.Rand) order {
	text := func() string { return strings.Repeat("a", r.IntN(4)) }
	number := func() int { return r.IntN(5) - 1 }
	place := func() address { return address{text()} }
	o := order{
		Name: text(), Count: number(), Most: number(), Note: maybe(r, text), Code: maybe(r, text), Needed: maybe(r, number),
		Wait: time.Duration(number()) * time.Second, Tags: some(r, text), Grid: some(r, func() []int { return some(r, number) }),
		Home: place(), Work: maybe(r, place), Spare: place(), Outer: maybe(r, place), Ignored: place(),
		Others: some(r, func() *address { return maybe(r, place) }),
	}
	if r.IntN(2) == 0 {
		o.At, o.Stock = time.Unix(1, 0), map[string]int{text(): number(), text(): number()}
	}
	return o
}

func maybe[T any](r *rand.Rand, value func() T) *T {
	if r.IntN(3) == 0 {
		return nil
	}
	return new(value())
}

func some[T any](r *rand.Rand, value func() T) (list []T) {
	for range r.IntN(4) {
		list = append(list, value())
	}
	return list
}

func TestTheSameFieldsFailAsInTheLibrarysOwnWalk(t *testing.T) {
	ours, err := validate.New[order]()
	if err != nil {
		t.Fatal(err)
	}
	theirs := validator.New(validator.WithRequiredStructEnabled())
	for seed := range uint64(2000) {
		o := randomOrder(rand.New(rand.NewPCG(seed, 0)))
		var got, want []string
		for _, f := range httpapi.InvalidFields(ours.Check(&o)) {
			got = append(got, f.Field)
		}
		failures, _ := errors.AsType[validator.ValidationErrors](theirs.Struct(o))
		for _, f := range failures {
			want = append(want, strings.TrimPrefix(f.Namespace(), "order."))
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: %+v\ngot  %v\nwant %v", seed, o, got, want)
		}
	}
}

type period struct {
	From int `json:"from" validate:"min=0"`
	To   int `json:"to"`
}

var errTaken = httpapi.NewError(http.StatusUnprocessableEntity, "taken", "")

func (p *period) Validate() error {
	switch {
	case p.From < 0:
		panic("called although a rule failed")
	case p.To == 99:
		return fmt.Errorf("booking: %w", errTaken)
	case p.To < p.From:
		return httpapi.FieldErrors{{Field: "to", Message: "is before from"}}
	}
	return nil
}

type tree []tree

func (t tree) Validate() error {
	if len(t) > 1 {
		return errors.New("forks")
	}
	return nil
}

func TestValidateMethods(t *testing.T) {
	type booking struct {
		period
		Others map[string]period `json:"others"`
		Hidden period            `json:"-"`
	}
	for _, c := range []struct {
		err  error
		want string
	}{
		{check(t, booking{period: period{2, 1}, Hidden: period{-1, 0}}), "to: is before from"},
		{check(t, booking{period: period{-1, 1}}), "from: must be at least 0"},
		{check(t, booking{Others: map[string]period{"x": {2, 1}}}), "others[x].to: is before from"},
		{check(t, []period{{2, 1}, {0, 99}}), "booking: 422 taken"},
		{check(t, tree{{{}, {}}}), "[0]: forks"},
		{check(t, booking{}), "<nil>"},
		{check(t, 7), "<nil>"},
	} {
		if fmt.Sprint(c.err) != c.want {
			t.Errorf("got %v, want %s", c.err, c.want)
		}
	}
}

func TestTheAnswerToAHugeBodyIsSmall(t *testing.T) {
	type chain struct {
		Numbers []int          `validate:"dive,min=1"`
		ByName  map[string]int `validate:"dive,min=1"`
		Next    *chain
	}
	body := &chain{Numbers: make([]int, 1<<20)}
	for range 5000 {
		body = &chain{Next: body}
	}
	body.ByName = map[string]int{strings.Repeat("k", 1<<20): 0}
	err := check(t, body)
	if n := len(httpapi.InvalidFields(err)); n != validate.MaxErrors || len(err.Error()) > 128<<10 {
		t.Errorf("got %d fields in %d bytes", n, len(err.Error()))
	}
}

func TestATagThatCannotWorkIsNamed(t *testing.T) {
	type typo struct {
		Name string `validate:"requierd"`
	}
	_, err := validate.New[map[string][]*typo]()
	if want := `validate: validate_test.typo.Name: the rule "requierd" is not known`; !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %v", err)
	}
}
