CREATE TABLE orders (id bigint PRIMARY KEY, pod text NOT NULL);
