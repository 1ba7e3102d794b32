package snowlease_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	snowlease "snowlease.dev/snowlease/clients/go"
)

func ExampleFake() {
	ctx := context.Background()
	fake := snowlease.NewFake()
	err := fake.SetSequence("tickets", snowlease.FakeSequence{Prefix: "SO20261225", Digits: 6, Start: 42})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fake.NextValue(ctx, "tickets"))
	fmt.Println(fake.Sequence("orders").NextInt64(ctx))

	fake.Fail("window-spent")
	_, err = fake.NextID(ctx)
	var problem *snowlease.Problem
	if errors.As(err, &problem) {
		fmt.Println(problem.Code, problem.Status, errors.Is(err, snowlease.ErrUnavailable))
	}
	// Output:
	// SO20261225000042 <nil>
	// 1 <nil>
	// window-spent 503 true
}
