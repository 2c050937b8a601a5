package validate_test

import (
	"slices"
	"testing"

	"github.com/virga/virga/httpapi/validate"
)

func BenchmarkCheck(b *testing.B) {
	type pet struct {
		Name string `validate:"required,max=30"`
		Kind string `validate:"oneof=cat dog"`
	}
	type owner struct {
		Email string `validate:"required,email"`
		Pets  []pet  `validate:"max=1000"`
	}
	v, err := validate.New[owner]()
	if err != nil {
		b.Fatal(err)
	}
	for name, pets := range map[string]int{"small": 2, "large": 1000} {
		b.Run(name, func(b *testing.B) {
			value := owner{"george@example.com", slices.Repeat([]pet{{"Leo", "cat"}}, pets)}
			b.ReportAllocs()
			for b.Loop() {
				if err := v.Check(&value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
