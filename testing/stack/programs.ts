import { execFile } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { UsageError } from '../../src/core/errors.ts';
import { cached, cacheDir } from './cache.ts';
import type { StartOptions } from './workspace.ts';

const KAFKA_VERSION = '4.4.0';
// In full, because with the short name Maven reports a network failure as an unknown plugin.
const COPY_JARS = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';

// Kafka brings no logger. The binding must match its slf4j-api.
const POM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>intentgate</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${KAFKA_VERSION}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>${KAFKA_VERSION}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>`;

/** What a program prints, or undefined if it is missing, fails or hangs. */
export async function probe(program: string, ...args: string[]): Promise<string | undefined> {
  try {
    const { stdout, stderr } = await promisify(execFile)(program, args, { timeout: 20_000 });
    return stdout + stderr;
  } catch {
    return undefined;
  }
}

export async function findRedis(options: StartOptions): Promise<string> {
  return (await probe('redis-server', '--version'))
    ? 'redis-server'
    : fromCondaForge('redis-server', 'redis-server', ['redis-server'], options);
}

/** The Java program, and its arguments for running a class from Kafka's jars. */
export async function findKafka(options: StartOptions): Promise<{ java: string; args: string[] }> {
  const javaHome = await findJavaHome(options);
  const entry = await cached(`kafka-${KAFKA_VERSION}`, async (workspace) => {
    const mvn = (await probe('mvn', '--version'))
      ? 'mvn'
      : await fromCondaForge('Maven', 'mvn', ['maven', '--no-deps'], options);
    options.onProgress?.(`Downloading Kafka ${KAFKA_VERSION} with Maven (first run only)`);
    const pom = join(workspace.dir, 'pom.xml');
    // Maven's shared repository is not safe for concurrent runs. The user's mirrors and proxies still apply.
    const repository = join(workspace.dir, 'repository');
    await writeFile(pom, POM);
    const args = [
      ['--batch-mode', '--quiet', '--strict-checksums', '--file', pom, `-Dmaven.repo.local=${repository}`],
      [COPY_JARS, `-DoutputDirectory=${join(workspace.dir, 'libs')}`],
    ].flat();
    await workspace.run({ label: 'Maven', program: mvn, args, env: { JAVA_HOME: javaHome } }, options.signal);
    await rm(repository, { recursive: true });
  });
  return {
    java: join(javaHome, 'bin', 'java'),
    args: [
      ['-cp', join(entry, 'libs', '*')],
      // The quick compiler and the simple collector start sooner, and leave the cores to the code under test.
      ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'],
      // A killed JVM would leave its counters file behind.
      '-XX:-UsePerfData',
      '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    ].flat(),
  };
}

async function findJavaHome(options: StartOptions): Promise<string> {
  const home =
    (await javaHomeOf('java')) ??
    (await javaHomeOf(await fromCondaForge('Java 17 or later', 'java', ['openjdk=21'], options)));
  if (!home) throw new UsageError(`The Java in ${cacheDir()} does not run. Remove that folder and try again.`);
  return home;
}

async function javaHomeOf(java: string): Promise<string | undefined> {
  const settings = (await probe(java, '-XshowSettings:properties', '-version')) ?? '';
  const version = Number(/java\.specification\.version = (\d+)/.exec(settings)?.[1]);
  return version >= 17 ? /java\.home = (.+)/.exec(settings)?.[1] : undefined;
}

async function fromCondaForge(title: string, program: string, spec: string[], options: StartOptions): Promise<string> {
  const entry = await cached(program, async (workspace) => {
    if (!(await probe('micromamba', '--version'))) {
      throw new UsageError(
        `${title} is not on PATH. Install Docker, or micromamba, or all of Java 17+, Maven and redis-server; or set KAFKA_BROKERS and REDIS_URL.`,
      );
    }
    options.onProgress?.(`Installing ${title} from conda-forge (first run only)`);
    const prefix = join(workspace.dir, 'env');
    // Packages of its own, so that concurrent and interrupted runs share nothing.
    const packages = join(workspace.dir, 'packages');
    const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', ...spec];
    const env = { CONDA_PKGS_DIRS: packages };
    await workspace.run({ label: 'micromamba', program: 'micromamba', args, env }, options.signal);
    await rm(packages, { recursive: true, force: true });
  });
  return join(entry, 'env', 'bin', program);
}
