package apps.jpa;

import org.springframework.boot.test.autoconfigure.orm.jpa.DataJpaTest;

@DataJpaTest(properties = {"snowlease.fake=true", "KUBERNETES_SERVICE_HOST="})
class JpaSliceTest extends JpaSliceChecks { }
