package validate_test

import (
	"fmt"

	"github.com/virga/virga/httpapi/validate"
)

func Example() {
	type Pet struct {
		Name string `json:"name" validate:"required"`
	}
	type Owner struct {
		Phone string `json:"phone" validate:"required" pattern:"\\d{10}"`
		Pets  []Pet  `json:"pets" validate:"max=5"`
	}
	owners, err := validate.New[Owner]()
	if err != nil {
		panic(err)
	}
	fmt.Println(owners.Check(&Owner{Phone: "6085551023", Pets: []Pet{{Name: "Leo"}, {}}}))
	// Output: pets[1].name: is required
}
