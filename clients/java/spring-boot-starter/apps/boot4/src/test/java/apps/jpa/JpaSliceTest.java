package apps.jpa;

import org.springframework.boot.data.jpa.test.autoconfigure.DataJpaTest;

@DataJpaTest(properties = {"snowlease.fake=true", "KUBERNETES_SERVICE_HOST="})
class JpaSliceTest extends JpaSliceChecks { }
