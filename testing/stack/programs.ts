import { execFile } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { UsageError } from '../../src/core/errors.ts';
import { cached, cacheDir } from './cache.ts';
import type { StartOptions } from './workspace.ts';

const KAFKA_VERSION = '4.4.0';
// The plugin is named in full, because with its short name Maven reports a network failure as an unknown plugin.
const COPY_JARS = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';

/** Each artifact is `group:name:version`. The jars include no logger, so slf4j-simple is added, in Kafka's version. */
function pomOf(artifacts: string[]): string {
  const dependencies = [...artifacts, 'org.slf4j:slf4j-simple:1.7.36'].map((artifact) => {
    const [group, name, version] = artifact.split(':');
    return `<dependency><groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version></dependency>`;
  });
  return `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>intentgate</groupId><artifactId>local-jars</artifactId><version>1</version>
  <dependencies>${dependencies.join('')}</dependencies>
</project>`;
}

/** What a program prints, or undefined if it is missing, fails or hangs. */
export async function outputOf(program: string, ...args: string[]): Promise<string | undefined> {
  try {
    const { stdout, stderr } = await promisify(execFile)(program, args, { timeout: 20_000 });
    return stdout + stderr;
  } catch {
    return undefined;
  }
}

export async function findRedis(options: StartOptions): Promise<string> {
  return (await outputOf('redis-server', '--version'))
    ? 'redis-server'
    : fromCondaForge('redis-server', 'redis-server', ['redis-server'], options);
}

export function findKafka(options: StartOptions) {
  const artifacts = ['kafka_2.13', 'kafka-tools'].map((name) => `org.apache.kafka:${name}:${KAFKA_VERSION}`);
  return findJars(`Kafka ${KAFKA_VERSION}`, artifacts, options);
}

/** The Java program, and its arguments for running a class from these Maven artifacts. */
export async function findJars(title: string, artifacts: string[], options: StartOptions) {
  const javaHome = await findJavaHome(options);
  const entry = await cached(title.toLowerCase().replaceAll(' ', '-'), async (workspace) => {
    const mvn = (await outputOf('mvn', '--version'))
      ? 'mvn'
      : await fromCondaForge('Maven', 'mvn', ['maven', '--no-deps'], options);
    options.onProgress?.(`Downloading ${title} with Maven (first run only)`);
    const pom = join(workspace.dir, 'pom.xml');
    // Use a private repository, as the shared one is not safe for concurrent runs. The user's mirrors still apply.
    const repository = join(workspace.dir, 'repository');
    await writeFile(pom, pomOf(artifacts));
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
      // The quick JIT compiler and the serial garbage collector start sooner, and leave more CPU for the tests.
      ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'],
      // Without this flag, a killed JVM would leave its performance counters file behind.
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
  const settings = (await outputOf(java, '-XshowSettings:properties', '-version')) ?? '';
  const version = Number(/java\.specification\.version = (\d+)/.exec(settings)?.[1]);
  return version >= 17 ? /java\.home = (.+)/.exec(settings)?.[1] : undefined;
}

/** `entryName` tells versions of one program apart in the cache. */
export async function fromCondaForge(
  title: string,
  program: string,
  spec: string[],
  options: StartOptions,
  entryName = program,
): Promise<string> {
  const entry = await cached(entryName, async (workspace) => {
    if (!(await outputOf('micromamba', '--version'))) {
      throw new UsageError(
        `${title} is not on PATH. Install Docker, or micromamba, or all of Java 17+, Maven and redis-server; or set KAFKA_BROKERS and REDIS_URL.`,
      );
    }
    options.onProgress?.(`Installing ${title} from conda-forge (first run only)`);
    const prefix = join(workspace.dir, 'env');
    // Use a private package cache, so that concurrent or interrupted runs cannot corrupt each other's downloads.
    const packages = join(workspace.dir, 'packages');
    const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', ...spec];
    const env = { CONDA_PKGS_DIRS: packages };
    await workspace.run({ label: 'micromamba', program: 'micromamba', args, env }, options.signal);
    await rm(packages, { recursive: true, force: true });
  });
  return join(entry, 'env', 'bin', program);
}
