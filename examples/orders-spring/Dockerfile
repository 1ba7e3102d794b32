# From the root of the checkout:
#   examples/orders-spring/build dist/orders-spring
#   docker build -f examples/orders-spring/Dockerfile -t NAME:TAG dist/orders-spring
FROM eclipse-temurin:17-jre
COPY orders-before.jar orders-after.jar /app/
USER 1000
