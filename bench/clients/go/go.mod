module snowlease.dev/snowlease/bench/clients/go

go 1.21

replace snowlease.dev/snowlease/clients/go => ../../../clients/go

require (
	github.com/bwmarrin/snowflake v0.3.0
	snowlease.dev/snowlease/clients/go v0.1.0
)
